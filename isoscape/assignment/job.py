"""`assign`: from an isoscape and a table of specimens to a folder of results."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from isoscape.assignment.inference.find_sites import name_sites
from isoscape.assignment.inference.posterior import check_placed
from isoscape.assignment.inference.result import Assignment, count_by_site
from isoscape.assignment.inference.summaries import Questions, Summary
from isoscape.assignment.inference.validation import Validation
from isoscape.assignment.landscape.assumptions import Assumptions
from isoscape.assignment.landscape.calibrating import Known, calibrated, read_known
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.landscape.maps import (
    Isotope,
    IsotopeMap,
    RasterLike,
    map_paths,
    open_isotopes,
)
from isoscape.assignment.landscape.reading import read_landscape
from isoscape.assignment.measurements.scales import check_heading, check_values
from isoscape.assignment.measurements.specimens import (
    IF_ANOTHER,
    TABLE_KEYWORDS,
    Specimen,
    Specimens,
    read_specimens,
)
from isoscape.assignment.reporting.gis import (
    REGIONS,
    open_regions,
)
from isoscape.assignment.run import Run, Wishes
from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.export.figures.saving import FOLDER, check_format
from isoscape.export.qgis import PROJECT_NAME
from isoscape.runtime.describing import some
from isoscape.runtime.files import PathLike
from isoscape.runtime.output.folder import open_output
from isoscape.runtime.progress import Progress, silent
from isoscape.tables import TableSource, label_key, write_table
from isoscape.tables.roles import with_own_columns

MAPPED_CELLS = 500_000_000
FEWEST_MAPS, MOST_MAPS = 20, 2000
"""Unless asked for more, rasters stop at `MAPPED_CELLS` in all, some 2 GB, within these counts."""

_TABLES = ("summary", "sites", "columns", "dropped", "remarks", "polygons", "odds", "joint")
_OUTPUTS = [
    *(f"{name}.csv" for name in (*_TABLES, "validation", "validation_samples")),
    *("posterior", "joint", "union", FOLDER, REGIONS, "report.html", PROJECT_NAME),
]


def assign(
    isoscape: "RasterLike | Isotope",
    specimens: TableSource | Specimens,
    output: PathLike,
    *,
    sd: "RasterLike | None" = None,
    specimen_sd: float = 0.0,
    questions: Questions | None = None,
    calibrate: Known | Mapping[str, Known] | None = None,
    figures: str | None = None,
    only: str | Sequence[str] = (),
    maps: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **assumptions: Any,
) -> Assignment:
    """Map where each specimen comes from, and write the maps, tables and report.

    Parameters
    ----------
    isoscape
        A build; a raster or Dataset of mean and SD; a mean, with `sd`; or an `Isotope`.
    specimens
        A table, or what `read_specimens` gives.
    output
        The folder to write to.
    sd
        The SD beside a mean.
    specimen_sd
        The first isotope's SD, for specimens that state none.
    questions
        What to work out; by default ``Questions()``.
    calibrate
        Samples of known origin, to fit the tissue of each light isotope that has none; or such
        tables by the isotope's name.
    figures
        "pdf", "svg" or "png", to write the figures as files too.
    only
        The specimens and groups that get a map. All get a row in the summary.
    maps
        How many specimens get rasters and regions. All get a row in the summary.
    workers
        How many cores to use; by default all. The result does not depend on it.
    overwrite
        Whether to replace earlier results there.
    progress
        Called with a stage's name, its steps done and its steps in all.
    **assumptions
        The fields of `Assumptions`, such as ``prior`` and ``mask``; and those keywords of
        `read_specimens` that say how to read a table, such as ``sheet`` and ``error``.

    Returns
    -------
    Assignment
        The tables that were written, and the landscape.

    Examples
    --------
    >>> isoscape.assign("demo", "teeth.csv", "origins").summary["fits"].tolist()
    [True, True, False]
    """
    reading = {key: assumptions.pop(key) for key in TABLE_KEYWORDS if key in assumptions}
    reading |= {"sd": specimen_sd} if specimen_sd else {}
    assumed, questions = Assumptions(**assumptions), questions or Questions()
    isotopes = open_isotopes(isoscape, sd, assumed.isotopes, calibrated=calibrate is not None)
    table = _read(specimens, isotopes, reading)
    isotopes = [_as_measured(isotope, table) for isotope in isotopes]
    check_requests(table, assumed, questions, chosen := _as_spelt(only, table), maps)
    figures, known = check_format(figures), read_known(isotopes, calibrate)
    inputs = [*_input_paths([table, *known.values()], assumed), *map_paths(isotopes)]
    with open_output(output, "assign", _OUTPUTS, overwrite=overwrite, inputs=inputs) as folder:
        records = [calibrated(it, known.get(it.name), folder.path) for it in isotopes]
        landscape = read_landscape(records, assumed, folder.path, progress)
        check_scales(landscape, table, known)
        validating = questions.known_origin
        set_aside = unfit_to_validate(landscape, table, records[0], known) if validating else ()
        sites = name_sites(table.used, _own(table), questions.local_km)
        wishes = Wishes(_default_maps(landscape) if maps is None else maps, chosen, figures, sites)
        columns = pd.concat([it.columns for it in (table, *known.values())], ignore_index=True)

        def write(results: Path) -> dict[str, Any]:
            with open_regions(results / REGIONS, landscape.grid) as regions:
                run = Run(results, regions, landscape, questions, wishes, workers, progress)
                answers = run.specimens(table.used, set_aside)
                joints = run.joints(table.used) if questions.joint else []
            unions = run.unions(table.used) if questions.union else {}
            tables = _tables(table, answers, joints, records[0]) | {"columns": columns}
            staged = Assignment(results, landscape, table.used, questions, **tables)
            tables["summary"] = with_own_columns(_by_sheet(staged.summary, table), _own(table))
            _write_tables(replace(staged, summary=tables["summary"]))
            run.finish(staged, records, [*joints, *answers], unions)
            return tables

        identities = [it.identity() for it in records]
        asked = table.used, table.dropped, table.details, columns, questions, wishes, identities
        tables = folder.produce(write, lambda: joblib.hash((asked, landscape.fingerprint())))
    result = Assignment(folder.path, landscape, table.used, questions, **tables)
    _warn(result, table.name)
    return result


def _read(
    source: TableSource | Specimens, isotopes: Sequence[IsotopeMap], how: dict[str, Any]
) -> Specimens:
    if isinstance(source, Specimens) and how:
        raise IsoscapeError(f"These specimens are read already; pass {min(how)} to read_specimens.")
    mapped = {it.name: it.quantity for it in isotopes}
    table = source if isinstance(source, Specimens) else read_specimens(source, mapped, **how)
    if unmeasured := set(mapped).difference(*(specimen.values for specimen in table.used)):
        raise IsoscapeError(f"{table.name} has no value of {min(unmeasured)}, but there is a map.")
    return table


def _as_measured(isotope: IsotopeMap, table: Specimens) -> IsotopeMap:
    """A plain raster is of whatever the table says that its column holds."""
    isotope.check_is_of(measured := table.quantities.get(isotope.name))
    return replace(isotope, quantity=measured) if measured and not isotope.build else isotope


def _as_spelt(only: str | Sequence[str], table: Specimens) -> tuple[str, ...]:
    """Names in the spelling of the results. Commas part names, unless the whole is one."""
    ids, groups = {it.id for it in table.used}, {label_key(it.group): it.group for it in table.used}
    names: list[str] = []
    for text in [only] if isinstance(only, str) else only:
        is_whole = text in ids or label_key(text) in groups
        names += [text] if is_whole else map(str.strip, text.split(","))
    return tuple(name if name in ids else groups.get(label_key(name), name) for name in names)


def _default_maps(landscape: Landscape) -> int:
    return min(max(MAPPED_CELLS // landscape.count, FEWEST_MAPS), MOST_MAPS)


def _input_paths(tables: Sequence[Specimens], assumed: Assumptions) -> list[Path]:
    sources = [*(table.path for table in tables), assumed.prior, assumed.mask, assumed.polygons]
    return [Path(source) for source in sources if isinstance(source, str | os.PathLike)]


def _by_sheet(summary: pd.DataFrame, table: Specimens) -> pd.DataFrame:
    """Where several sheets were read, a row's number is only a key, so its place stands for it."""
    return summary.assign(row=summary["row"].map(table.place)) if table.sheets[1:] else summary


def _own(table: Specimens) -> pd.DataFrame:
    return table.details.reindex([specimen.row for specimen in table.used], fill_value="")


def _tables(
    table: Specimens, answers: list[Summary], joints: list[Summary], record: IsotopeMap
) -> dict[str, Any]:
    checks, summary = [answer.check for answer in answers if answer.check], _summary(answers)
    return {
        "summary": summary,
        "sites": count_by_site(summary, record.sites),
        "dropped": table.dropped,
        "remarks": table.remarks,
        "polygons": pd.DataFrame([row for answer in answers for row in answer.polygons]),
        "odds": pd.DataFrame([row for answer in answers for row in answer.odds]),
        "joint": _summary(joints),
        "validation": Validation.of(checks) if checks else None,
    }


def _summary(answers: list[Summary]) -> pd.DataFrame:
    frame = pd.DataFrame([answer.summary for answer in answers])
    return frame[sorted(frame, key=lambda column: column == "file")]


def _write_tables(result: Assignment) -> None:
    tables = {name: getattr(result, name) for name in _TABLES}
    if result.validation:
        samples = pd.concat([result.validation.samples, result.validation.dropped])
        tables["validation"] = result.validation.curve
        tables["validation_samples"] = samples.sort_values("row", kind="stable")
    for name, frame in tables.items():
        if not frame.empty:
            write_table(frame, result.folder / f"{name}.csv")


def _warn(result: Assignment, name: str) -> None:
    remarks = []
    if len(result.dropped):
        remarks.append(
            f"{name}: rows with no measurement: {len(result.dropped):,}; see dropped.csv."
        )
    if misfits := (~result.summary["fits"]).sum():
        remarks.append(
            f"No place on the map fits {misfits:,} of the specimens; see 'fits' in summary.csv."
        )
    for reason, rows in result.validation.dropped.groupby("reason") if result.validation else ():
        remarks.append(f"Set aside ({reason}): {some(rows['id'])}; see validation_samples.csv.")
    for remark in remarks:
        warnings.warn(remark, IsoscapeWarning, stacklevel=3)


def check_requests(
    table: Specimens,
    assumed: Assumptions,
    questions: Questions,
    only: Sequence[str],
    maps: int | None,
) -> None:
    """Stop if the options contradict one another or the table."""
    if maps is not None and maps < 0:
        raise IsoscapeError(f"{option('maps')} is 0 or more, not {maps}.")
    names = [specimen.id for specimen in table.used]
    groups = {specimen.group for specimen in table.used if questions.joint or questions.union}
    if unknown := sorted(set(only) - {*names, *groups}):
        raise IsoscapeError(
            f"{option('only')} names {some(unknown)}, but {table.name} has {some(names)}."
        )
    if assumed.distance_prior:
        check_placed(table.used)
    if assumed.distance_prior and questions.known_origin:
        raise IsoscapeError(
            f"{option('distance_prior')} would tell each map its true origin; leave it out when "
            "you validate."
        )


def check_scales(landscape: Landscape, table: Specimens, known: Mapping[str, Specimens]) -> None:
    """Stop if a measurement cannot be on the scale of its map and tissue."""
    likelihood = landscape.likelihood
    for name, tissue, layer in zip(
        likelihood.names, likelihood.tissues, landscape.sample, strict=True
    ):
        check_heading(name, tissue, table, known.get(name))
        check_values(name, tissue, table.used, layer.medians)
    for name, quantity in zip(likelihood.names, likelihood.quantities, strict=True):
        low, high = quantity.possible
        for specimen in (it for it in table.used if name in it.values):
            value, sd = specimen.values[name], specimen.sds.get(name, 0)
            if not low <= value <= high or sd > quantity.largest_sd:
                raise IsoscapeError(
                    f"{table.name}, {table.place(specimen.row)}: {value:g} with an SD of {sd:g} is "
                    f"no value of {quantity.label} ({low} to {high}), which the map shows; correct "
                    f"it or leave it out{IF_ANOTHER * (name not in table.quantities)}."
                )


def unfit_to_validate(
    landscape: Landscape, table: Specimens, record: IsotopeMap, known: Mapping[str, Specimens]
) -> set[Specimen]:
    """The samples of known origin that helped to make the map or its tissue, and cannot test it."""
    fitted = {(name, it.site, it.values.get(name)) for name in known for it in known[name].used}

    def helped(specimen: Specimen) -> bool:
        own = ((name, specimen.site, value) for name, value in specimen.values.items())
        return record.trained_on(specimen) or not fitted.isdisjoint(own)

    placed = [it for it in table.used if it.site and landscape.cell_at(it.site)]
    if not placed:
        raise IsoscapeError(
            f"{table.name} has no known origin on the map; give them in the columns lon and lat."
        )
    if len(trained := [*filter(helped, placed)]) == len(placed):
        raise IsoscapeError(
            f"Every sample of {table.name} helped to make the map or to fit its tissue "
            f"({some(it.id for it in trained)}), so none can test it; use other samples, or read "
            "a build's own validation."
        )
    return set(trained)
