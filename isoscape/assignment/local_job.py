"""`local`: local ranges from a map, a baseline or both, and a verdict on any specimens."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isoscape.assignment.inputs import JobInputs, how_to_read, on_dropped
from isoscape.assignment.landscape.assumptions import Assumptions, Correlation
from isoscape.assignment.landscape.calibrating import Known
from isoscape.assignment.landscape.maps import Isotope, IsotopeMap, RasterLike, open_isotopes
from isoscape.assignment.local_inputs import read_with_a_map, read_without_a_map
from isoscape.assignment.locality.comparisons import Comparisons
from isoscape.assignment.locality.judge import Judge
from isoscape.assignment.locality.judgement import TABLES, Judgement
from isoscape.assignment.locality.neighbourhood import LOCAL_KM, check_radius
from isoscape.assignment.locality.ranges import DistinctPlaces, range_tables
from isoscape.assignment.measurements.specimens import Specimens
from isoscape.assignment.measurements.tissues import Tissue
from isoscape.assignment.reporting.local_project import write_local_project
from isoscape.assignment.reporting.local_report import (
    cut_by_the_edge,
    local_findings,
    write_local_report,
)
from isoscape.builds import backdrop
from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.export.figures.saving import FOLDER, Gallery, check_format
from isoscape.formats.layout import PROJECT
from isoscape.isotopes import DEFAULT
from isoscape.runtime.describing import counted, describe, some
from isoscape.runtime.digests import hash_of
from isoscape.runtime.files import PathLike
from isoscape.runtime.output.folder import open_output
from isoscape.runtime.progress import Progress, silent
from isoscape.tables import TableSource, write_table
from isoscape.tables.roles import with_own_columns

RADII = (0.0, 10.0, 50.0)
MOST_RADII = 20

_FILES = {"ranges": "local"} | {
    it: it for it in ("nearest", "columns", "verdicts", "dropped", "remarks", *TABLES)
}
_OUTPUTS = [*(f"{it}.csv" for it in _FILES.values()), "report.html", FOLDER]
_OUTPUTS += [PROJECT, *backdrop.FILES]


@dataclass(frozen=True, eq=False, repr=False)
class LocalRanges:
    """What `local` found. `ranges` is `local.csv`, and each other table the CSV file of its name.

    A table that does not apply is empty. `findings` are the sentences that the command prints.
    """

    folder: Path
    ranges: pd.DataFrame
    nearest: pd.DataFrame
    columns: pd.DataFrame
    verdicts: pd.DataFrame
    dropped: pd.DataFrame
    remarks: pd.DataFrame
    sites: pd.DataFrame
    individuals: pd.DataFrame
    stays: pd.DataFrame
    counts: pd.DataFrame
    baseline: pd.DataFrame
    findings: list[str]

    def __repr__(self) -> str:
        verdicts = counted(self.verdicts, "verdict") * (not self.verdicts.empty)
        return describe(self, f"in {self.folder}", counted(len(self.ranges), "range"), verdicts)


def local(
    isoscape: "RasterLike | Isotope | TableSource | None" = None,
    sites: TableSource | None = None,
    output: PathLike | None = None,
    *,
    km: float | Sequence[float] = RADII,
    local_km: float | None = None,
    sd: "RasterLike | float | None" = None,
    column: str | None = None,
    tissue: Tissue | str | None = None,
    isotopes: Sequence[Isotope] = (),
    correlation: Correlation = 0.0,
    calibrate: Known | Mapping[str, Known] | None = None,
    specimen_sd: float = 0.0,
    figures: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **table: Any,
) -> LocalRanges:
    """Give each site's local range, and say which specimens are not local.

    Parameters
    ----------
    isoscape
        A build's folder; a raster or Dataset of mean and SD; a mean, with `sd`; or an `Isotope`.
        With a baseline it may be None, or be left out.
    sites
        A table of specimens, or of places alone. With a map it needs longitudes and latitudes.
    output
        The folder to write to.
    km
        The radii of the map's ranges. With 0, the site's own cell stands alone.
    local_km
        The radius for the verdicts: by default `km` if that is one radius, and otherwise 10.
    sd
        The SD beside a mean: a raster, or one number for all cells.
    column
        The measurements' heading, if it is unusual or of another isotope than strontium.
    tissue
        How the map translates into the measured tissue, as in an `Isotope`.
    isotopes, correlation
        Further isotopes, and the correlation of their errors, as in `Assumptions`.
    calibrate
        Samples of known origin, to fit a tissue to, as in `assign`.
    specimen_sd
        The first isotope's SD, for specimens that state none.
    figures
        "pdf", "svg" or "png", to write the figures as files too.
    overwrite
        Whether to replace earlier results there.
    progress
        Called with a stage's name, its steps done and its steps in all.
    **table
        The fields of `Comparisons`, such as ``baseline`` and ``by``; and those keywords of
        `read_specimens` that say how to read a table, such as ``sheet`` and ``id``.

    Returns
    -------
    LocalRanges
        The tables that were written.

    Examples
    --------
    >>> sites = pd.DataFrame({"site": ["Cemetery"], "lon": [-0.5], "lat": [-31.3]})
    >>> isoscape.local("demo", sites, "ranges").ranges["km"].tolist()
    [0.0, 10.0, 50.0]
    >>> teeth = pd.DataFrame({"id": ["A", "B"], "87Sr/86Sr": [0.7086, 0.7121]})
    >>> pigs = pd.DataFrame({"87Sr/86Sr": [0.7083, 0.7085, 0.7088, 0.7084]})
    >>> isoscape.local(teeth, "verdicts", baseline=pigs).verdicts["local"].tolist()
    ['compatible', 'not local']
    """
    given, source, output = _map_table_and_folder(isoscape, sites, output)
    radii, figures, asked = _radii(km), check_format(figures), Comparisons.taken_from(table)
    near_km, reading = _verdict_radius(local_km, radii), how_to_read(table, specimen_sd)
    if table:
        raise TypeError(f"local() got an unexpected keyword argument {min(table)!r}")
    if given is None:
        further = {"isotope": isotopes or None, "correlation": correlation or None}
        _check_without_map(
            asked,
            sd=sd,
            tissue=tissue,
            calibrate=calibrate,
            calibrate_rows=asked.calibrate_rows or None,
            **further,
        )
        inputs = read_without_a_map(source, column or DEFAULT.name, reading, asked, near_km)
        return _run(inputs, None, Assumptions(), radii, output, figures, overwrite, progress)
    first = _first(given, sd, column, tissue)
    maps = open_isotopes(first, None, isotopes, calibrated=calibrate is not None, progress=progress)
    inputs, places = read_with_a_map(source, maps, reading, asked, near_km, calibrate)
    assumed = Assumptions(isotopes, correlation)
    return _run(inputs, places, assumed, radii, output, figures, overwrite, progress)


def _run(
    inputs: JobInputs,
    places: DistinctPlaces | None,
    assumed: Assumptions,
    radii: Sequence[float],
    output: PathLike,
    figures: str | None,
    overwrite: bool,
    progress: Progress,
) -> LocalRanges:
    """There are no `places` where there is no map."""
    finds = inputs.finds
    is_measured = bool(finds.table.used[0].values)
    # A table of places is often called sites.csv, and is then no file of ours.
    names = [it for it in _OUTPUTS if is_measured or it != "sites.csv"]
    with open_output(output, "local", names, overwrite=overwrite, inputs=inputs.paths) as folder:
        records, landscape = list[IsotopeMap](), None
        if places:
            near = places.sites, max(*radii, finds.km)
            records, landscape = inputs.landscape(assumed, folder.path, progress, near)
        judge = Judge(finds, landscape, whole_map=False)
        record = next(iter(records), None)

        def write(results: Path) -> dict[str, Any]:
            judged = Judgement(judge, record) if is_measured else None
            real = record.sites if record else pd.DataFrame()
            tables = _tables(inputs, judged) | range_tables(judge, places, radii, real, progress)
            findings = local_findings(judge, judged, tables["ranges"], real)
            report, gallery = results / "report.html", Gallery.for_print(results, figures)
            write_local_report(report, gallery, judge, judged, records, tables, findings)
            own = {"ranges": landscape.in_own_units(tables["ranges"])} if landscape else {}
            written = _write_tables(results, tables | own, places)
            write_local_project(results, tables["ranges"], judged, records)
            return {**written, "findings": findings}

        identities = [it.identity(hashed=False) for it in records]
        asked = finds.content(), places, radii, figures, identities
        found = folder.produce(
            write, lambda: hash_of((asked, landscape and landscape.fingerprint()))
        )
    result = LocalRanges(folder.path, **found)
    _warn(result, finds.table, has_map=bool(places))
    return result


def _write_tables(
    folder: Path, tables: dict[str, pd.DataFrame], places: DistinctPlaces | None
) -> dict[str, pd.DataFrame]:
    if places:
        ranges = tables["ranges"]
        tables = tables | {"ranges": with_own_columns(ranges, places.own.iloc[ranges.index])}
    for name, frame in tables.items():
        if not frame.empty:
            write_table(frame, folder / f"{_FILES[name]}.csv")
    return {name: frame.reset_index(drop=True) for name, frame in tables.items()}


def _map_table_and_folder(*given: Any) -> tuple[Any, TableSource, PathLike]:
    """The map, the table and the folder. Of two, the map is what was left out."""
    stated = [it for it in given if it is not None]
    if len(stated) < 2:
        raise TypeError("local() needs a table and a folder to write to")
    return stated[0] if stated[2:] else None, stated[-2], stated[-1]


def _radii(km: float | Sequence[float]) -> list[float]:
    radii = sorted(set(np.ravel(km).astype(float).tolist()))
    if not 0 < len(radii) <= MOST_RADII:
        raise IsoscapeError(f"{option('km')} takes 1 to {MOST_RADII} radii, not {len(radii)}.")
    for radius in radii:
        check_radius(radius, option("km", python="km"))
    return radii


def _verdict_radius(local_km: float | None, radii: Sequence[float]) -> float:
    if local_km is None:
        return LOCAL_KM if radii[1:] else radii[0]
    check_radius(local_km, option("local_km", python="local_km"))
    return local_km


def _first(given: Any, sd: Any, column: str | None, tissue: Tissue | str | None) -> Isotope:
    if not isinstance(given, Isotope):
        return Isotope(given, sd, column or DEFAULT.name, tissue)
    if any(it is not None for it in (sd, column, tissue)):
        raise IsoscapeError(
            "Give the SD, the column and the tissue inside the Isotope, not beside it."
        )
    return given


def _check_without_map(asked: Comparisons, **of_maps: object) -> None:
    if not asked.has_baseline:
        raise IsoscapeError(
            "Give a map before the table, or say what is local: a table of plants or animals in "
            f"{option('baseline')}, rows of this one in {option('baseline_rows')}, or "
            f"{option('baseline', 'cemetery')} for each site's other specimens."
            + " A published range is only set beside that verdict."
            * bool(asked.range)
        )
    for name in (name for name, it in of_maps.items() if it is not None):
        raise IsoscapeError(f"{option(name)} is for a map, and none is given.")


def _tables(inputs: JobInputs, judged: Judgement | None) -> dict[str, pd.DataFrame]:
    table = inputs.finds.table
    tables = dict.fromkeys(_FILES, pd.DataFrame()) | {"columns": inputs.columns}
    tables |= {
        "dropped": table.dropped,
        "remarks": table.remarks,
        "baseline": inputs.finds.baseline.table(),
    }
    return tables | (judged.tables() | {"verdicts": judged.verdicts()} if judged else {})


def _warn(result: LocalRanges, table: Specimens, *, has_map: bool) -> None:
    remarks = cut_by_the_edge(result.ranges)
    if has_map and len(lost := result.ranges["id"][result.ranges["median"].isna()].unique()):
        remarks.insert(0, f"{table.name}: off the map, so with an empty range: {some(lost)}.")
    for remark in [*remarks, *on_dropped(table)]:
        warnings.warn(remark, IsoscapeWarning, stacklevel=4)
