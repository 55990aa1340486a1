"""`local`: local ranges from a map, a baseline or both, and a verdict on any specimens."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from isoscape.assignment.inputs import JobInputs, how_to_read, quantities_of, read_measured
from isoscape.assignment.landscape.assumptions import Assumptions, Correlation
from isoscape.assignment.landscape.calibrating import Known
from isoscape.assignment.landscape.likelihood import Likelihood
from isoscape.assignment.landscape.maps import Isotope, IsotopeMap, RasterLike, open_isotopes
from isoscape.assignment.locality.distributions import RANGES
from isoscape.assignment.locality.finds import Comparisons, Finds
from isoscape.assignment.locality.judge import Judge, SiteRules
from isoscape.assignment.locality.judgement import TABLES, Judgement
from isoscape.assignment.locality.neighbourhood import LOCAL_KM, check_radius
from isoscape.assignment.measurements.specimens import (
    Site,
    Specimen,
    Specimens,
    is_measured,
    quantity_called,
)
from isoscape.assignment.measurements.tissues import Tissue
from isoscape.assignment.reporting.local_report import (
    cut_by_the_edge,
    local_findings,
    write_local_report,
)
from isoscape.builds.cells import nearest_sites
from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.export.figures.saving import FOLDER, Gallery, check_format
from isoscape.isotopes import DEFAULT, TABLE_DECIMALS, Quantity
from isoscape.runtime.describing import counted, describe, some
from isoscape.runtime.files import PathLike
from isoscape.runtime.output.folder import open_output
from isoscape.runtime.progress import Progress, silent
from isoscape.samples import read_sites
from isoscape.samples.sites import LATITUDES
from isoscape.tables import Table, TableSource, label_key, read_table, write_table
from isoscape.tables.roles import LIKE_AN_ERROR, merge_rows, with_own_columns

RADII = (0.0, 10.0, 50.0)
NEAREST = 10
MOST_RADII, MOST_SITES = 20, 100_000

_FILES = {"ranges": "local"} | {
    it: it for it in ("nearest", "columns", "verdicts", "dropped", "remarks", *TABLES)
}
_OUTPUTS = [*(f"{it}.csv" for it in _FILES.values()), "report.html", FOLDER]
_OF_THE_FILE, _OF_PLACES = ("sheet", "where", "encoding"), ("id", "lon", "lat", "crs")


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
    sd: "RasterLike | None" = None,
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
        The SD beside a mean.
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
    given, source, output = _three(isoscape, sites, output)
    radii, figures, asked = _radii(km), check_format(figures), Comparisons.taken_from(table)
    near_km, reading = _verdict_radius(local_km, radii), how_to_read(table, specimen_sd, asked)
    if table:
        raise TypeError(f"local() got an unexpected keyword argument {min(table)!r}")
    if given is None:
        _check_without_map(
            asked,
            sd=sd,
            tissue=tissue,
            isotope=isotopes or None,
            calibrate=calibrate,
            correlation=correlation or None,
        )
        inputs, places = _with_no_map(source, column or DEFAULT.name, reading, asked, near_km), None
    else:
        maps = open_isotopes(
            _first(given, sd, column, tissue), None, isotopes, calibrated=calibrate is not None
        )
        inputs, places = _with_a_map(source, maps, reading, asked, near_km, calibrate)
    finds = inputs.finds
    with open_output(output, "local", _OUTPUTS, overwrite=overwrite, inputs=inputs.paths) as folder:
        records, landscape, likelihood = list[IsotopeMap](), None, _likelihood_of(finds)
        if places is not None:
            near = (
                [*places.sites, *filter(None, (it.place for it in finds.sites))],
                max(*radii, near_km),
            )
            records, landscape = inputs.landscape(
                Assumptions(isotopes, correlation), folder.path, progress, near
            )
            likelihood = landscape.likelihood
        judge = Judge(finds, likelihood, landscape, whole_map=False)

        def write(results: Path) -> dict[str, Any]:
            record = next(iter(records), None)
            judged = Judgement(judge, record) if finds.table.used[0].values else None
            real = record.sites if record else pd.DataFrame()
            tables = _tables(inputs, judged) | _ranges(judge, places, radii, real, progress)
            findings = local_findings(judge, judged, tables["ranges"], real)
            gallery = Gallery.for_print(results, figures)
            write_local_report(
                results / "report.html", gallery, judge, judged, records, tables, findings
            )
            if places is not None:
                tables["ranges"] = with_own_columns(
                    tables["ranges"], places.own.iloc[tables["ranges"].index]
                )
            for name, frame in tables.items():
                if not frame.empty:
                    write_table(frame, results / f"{_FILES[name]}.csv")
            return {name: it.reset_index(drop=True) for name, it in tables.items()} | {
                "findings": findings
            }

        known = (
            finds.content(),
            places,
            radii,
            figures,
            [it.identity(hashed=False) for it in records],
        )
        tables = folder.produce(
            write, lambda: joblib.hash((known, landscape and landscape.fingerprint()))
        )
    _warn(
        result := LocalRanges(folder.path, **tables), finds.table.name, has_map=places is not None
    )
    return result


@dataclass(frozen=True, eq=False)
class _Places:
    """A table's distinct `id`, `lon` and `lat`, with `input_rows`; and its own columns."""

    rows: pd.DataFrame
    own: pd.DataFrame

    @classmethod
    def of(cls, rows: pd.DataFrame, details: pd.DataFrame) -> "_Places":
        # A table of burials names its cemetery in every row.
        keys = rows.groupby([rows["id"].map(label_key), "lon", "lat"]).ngroup()
        counted = rows.assign(input_rows=keys.map(keys.value_counts()))
        return cls(counted[~keys.duplicated()].reset_index(drop=True), merge_rows(details, keys))

    @property
    def sites(self) -> list[Site]:
        return [*zip(self.rows["lon"], self.rows["lat"], strict=True)]


def _three(*given: Any) -> tuple[Any, TableSource, PathLike]:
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
        )
    for name in (name for name, it in of_maps.items() if it is not None):
        raise IsoscapeError(f"{option(name)} is for a map, and none is given.")


def _with_no_map(
    source: TableSource, name: str, reading: dict[str, Any], asked: Comparisons, km: float
) -> JobInputs:
    assumed = {name: quantity_called(name) or DEFAULT}
    table = read_measured(source, assumed, reading)
    table = replace(table, quantities={**assumed, **table.quantities})
    return JobInputs((), Finds.read(table, table.quantities, asked, km), {})


def _likelihood_of(finds: Finds) -> Likelihood:
    """With no map, values are compared as they are."""
    names, quantities = tuple(finds.table.quantities), tuple(finds.table.quantities.values())
    return Likelihood(names, (Tissue(),), np.eye(1), quantities)


def _with_a_map(
    source: TableSource,
    maps: Sequence[IsotopeMap],
    reading: dict[str, Any],
    asked: Comparisons,
    km: float,
    calibrate: Known | Mapping[str, Known] | None,
) -> tuple[JobInputs, _Places]:
    of_file = {key: reading.pop(key) for key in _OF_THE_FILE if key in reading}
    expected = [*filter(None, [reading.get("lat")]), *LATITUDES, *quantities_of(maps)]
    table = read_table(source, expected=expected, tidy=True, **of_file)
    if (count := len(table.frame)) > MOST_SITES:
        raise IsoscapeError(f"{table.name} has {count:,} rows; the limit is {MOST_SITES:,}.")
    of_places = {key: reading[key] for key in _OF_PLACES if key in reading}
    if not (specimens := _specimens(table, quantities_of(maps), reading, asked)):
        read = read_sites(table, **of_places)
        rows = read.rows.itertuples()
        used = tuple(Specimen(it.id, {}, site=(it.lon, it.lat), row=it.Index) for it in rows)
        # No error is wanted here, so a column of errors that goes unread deserves no remark.
        columns = read.columns.replace({"how": {LIKE_AN_ERROR: ""}})
        specimens = Specimens(used, pd.DataFrame(), table.name, table.path, columns, source=table)
        return JobInputs.of(maps, specimens, asked, km, calibrate), _Places.of(
            read.rows, read.details
        )
    inputs = JobInputs.of(maps, specimens, asked, km, calibrate)
    read, tested = read_sites(table, optional=True, **of_places), inputs.finds.table.used
    rows = read.rows.drop(index=[*{it.row for it in specimens.used} - {it.row for it in tested}])
    stated = pd.DataFrame.from_dict(
        {it.row: it.site for it in tested if it.site}, "index", float, ["lon", "lat"]
    )
    if stated.empty:
        raise IsoscapeError(
            f"{table.name} has no coordinates to look up on the map. Give them in the columns lon "
            f"and lat, or with {option('site')}; or leave out the map, and give "
            f"{option('baseline')}."
        )
    rows = rows.fillna(stated).dropna()
    return inputs, _Places.of(rows, read.details.loc[rows.index])


def _specimens(
    table: Table, mapped: Mapping[str, Quantity], reading: dict[str, Any], asked: Comparisons
) -> Specimens | None:
    """None for a table of places, or if its measurements are unreadable and not asked about."""
    is_needed = asked.needs_measurements or len(mapped) > 1 or bool(reading.keys() - {*_OF_PLACES})
    if not (is_needed or is_measured(table, next(iter(mapped)))):
        return None
    try:
        return read_measured(table, mapped, reading)
    except IsoscapeError as error:
        if is_needed or asked.has_baseline:
            raise
        warnings.warn(
            f"Only ranges are given, and no verdicts. {error}", IsoscapeWarning, stacklevel=4
        )
        return None


def _tables(inputs: JobInputs, judged: Judgement | None) -> dict[str, pd.DataFrame]:
    table = inputs.finds.table
    tables = dict.fromkeys(_FILES, pd.DataFrame()) | {"columns": inputs.columns}
    tables |= {
        "dropped": table.dropped,
        "remarks": table.remarks,
        "baseline": inputs.finds.baseline.table(),
    }
    return tables | (judged.tables() | {"verdicts": judged.verdicts()} if judged else {})


def _ranges(
    judge: Judge,
    places: _Places | None,
    radii: Sequence[float],
    real: pd.DataFrame,
    progress: Progress,
) -> dict[str, pd.DataFrame]:
    """The tables `ranges` and `nearest`, indexed by the place's position."""
    if places is None:
        rows = [
            {"id": it.name} | _row(judge.rules(it), it.place, math.nan) for it in judge.finds.sites
        ]
        return {"ranges": pd.DataFrame(rows)}
    site_at = {one.site: it.site.name for it in judge.finds.individuals for one in it.specimens}
    # Neighbours come in turn, so that a large map's chunks are each at hand for all their sites.
    order, found = sorted(set(places.sites), key=lambda it: (it[1] // 5, it[0])), {}
    for done, place in enumerate(order, start=1):
        found[place] = [
            _row(judge.rules_at(site_at.get(place, ""), place, km), place, km) for km in radii
        ]
        progress("Local ranges", done, len(order))
    named = zip(places.rows["id"], places.sites, strict=True)
    ranges = pd.DataFrame([{"id": name} | row for name, place in named for row in found[place]])
    if not ranges["area_km2"].any():
        raise IsoscapeError("No site lies on the map; check that lon and lat are not swapped.")
    ranges = ranges.set_axis(places.rows.index.repeat(len(radii)))
    nearest = nearest_sites(real.drop(columns="background", errors="ignore"), places.rows, NEAREST)
    ranges["nearest_sample_km"] = nearest["km"].groupby(level=0).min()
    ranges["input_rows"] = places.rows["input_rows"]
    nearest.insert(0, "id", places.rows["id"].to_numpy()[nearest.index.astype(int)])
    unused = [] if judge.finds.asked.has_baseline else ["baseline_samples"]
    return {"ranges": ranges.drop(columns=unused), "nearest": nearest}


def _row(rules: SiteRules, place: Site | None, km: float) -> dict[str, float]:
    ranges = dict(zip(RANGES, rules.ours.ranges().round(TABLE_DECIMALS), strict=True))
    (lon, lat), near = place or (math.nan, math.nan), rules.near
    has_mean = near and near.cells and not rules.baseline_samples
    return {
        "lon": lon,
        "lat": lat,
        "km": km,
        "mean": round(near.mean(), TABLE_DECIMALS) if near and has_mean else math.nan,
        **{name: ranges[name] for name in ("median", "lower95", "upper95", "lower68", "upper68")},
        "baseline_samples": rules.baseline_samples,
        "area_km2": float(f"{near.area_km2:.7g}") if near else math.nan,
        "beyond_edge_share": round(near.beyond_share, 4) if near else math.nan,
        "extrapolating_share": round(near.veiled_share, 4) if near else math.nan,
    }


def _warn(result: LocalRanges, name: str, *, has_map: bool) -> None:
    remarks = cut_by_the_edge(result.ranges)
    if has_map and len(lost := result.ranges["id"][result.ranges["median"].isna()].unique()):
        remarks.insert(0, f"{name}: off the map, so with an empty range: {some(lost)}.")
    if len(result.dropped):
        remarks.append(
            f"{name}: rows with no measurement: {len(result.dropped):,}; see dropped.csv."
        )
    for remark in remarks:
        warnings.warn(remark, IsoscapeWarning, stacklevel=3)
