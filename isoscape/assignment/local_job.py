"""`local`: from a map and a table of places to each place's local ranges."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from isoscape.assignment.inference.neighbourhood import RANGES, Neighbourhood
from isoscape.assignment.inference.summaries import check_radius
from isoscape.assignment.landscape.assumptions import Assumptions
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.landscape.maps import (
    Isotope,
    RasterLike,
    open_isotopes,
)
from isoscape.assignment.landscape.reading import read_landscape
from isoscape.assignment.reporting.local_report import cut_by_the_edge, write_local_report
from isoscape.builds.cells import nearest_sites
from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.export.figures.saving import FOLDER, Gallery, check_format
from isoscape.isotopes import TABLE_DECIMALS
from isoscape.runtime.describing import counted, describe, some
from isoscape.runtime.files import PathLike
from isoscape.runtime.output.folder import open_output
from isoscape.runtime.progress import Progress, silent
from isoscape.samples import read_sites
from isoscape.tables import TableSource, label_key, write_table
from isoscape.tables.roles import LIKE_AN_ERROR, merge_rows, with_own_columns

RADII = (0.0, 10.0, 50.0)
NEAREST = 10
MOST_RADII, MOST_SITES = 20, 100_000

_OUTPUTS = ["local.csv", "nearest.csv", "columns.csv", "report.html", FOLDER]


@dataclass(frozen=True, eq=False, repr=False)
class LocalRanges:
    """What `local` found: `ranges` is `local.csv`, and `nearest` is `nearest.csv`."""

    folder: Path
    ranges: pd.DataFrame
    nearest: pd.DataFrame
    columns: pd.DataFrame

    def __repr__(self) -> str:
        return describe(self, f"in {self.folder}", counted(len(self.ranges), "range"))


def local(
    isoscape: "RasterLike | Isotope",
    sites: TableSource,
    output: PathLike,
    *,
    km: float | Sequence[float] = RADII,
    sd: "RasterLike | None" = None,
    figures: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **table: Any,
) -> LocalRanges:
    """Give the range of a new sample from near each site, and the nearest real samples.

    Parameters
    ----------
    isoscape
        A build's folder; a raster or Dataset of mean and SD; a mean, with `sd`; or an `Isotope`.
    sites
        A table with a longitude and a latitude for each site.
    output
        The folder to write to.
    km
        The radii. With 0, the site's own cell stands alone.
    sd
        The SD beside a mean.
    figures
        "pdf", "svg" or "png", to write the figures as files too.
    overwrite
        Whether to replace earlier results there.
    progress
        Called with a stage's name, its steps done and its steps in all.
    **table
        How to read the table: ``sheet``, ``where``, ``encoding``, ``id``, ``lon``, ``lat`` and
        ``crs``.

    Returns
    -------
    LocalRanges
        The tables that were written.

    Examples
    --------
    >>> sites = pd.DataFrame({"site": ["Cemetery"], "lon": [-0.5], "lat": [-31.3]})
    >>> isoscape.local("demo", sites, "ranges").ranges["km"].tolist()
    [0.0, 10.0, 50.0]
    """
    (isotope,), radii, figures = open_isotopes(isoscape, sd), _radii(km), check_format(figures)
    read = read_sites(sites, **table)
    if (count := len(read.rows)) > MOST_SITES:
        raise IsoscapeError(f"{read.name} has {count:,} rows; the limit is {MOST_SITES:,}.")
    # A table of burials names its cemetery in every row.
    keys = read.rows.groupby([read.rows["id"].map(label_key), "lon", "lat"]).ngroup()
    places, own = read.rows[~keys.duplicated()], merge_rows(read.details, keys)
    # No error is wanted here, so a column of errors that goes unread deserves no remark.
    columns = read.columns.replace({"how": {LIKE_AN_ERROR: ""}})
    inputs = [*filter(None, [read.path]), *isotope.paths]
    with open_output(output, "local", _OUTPUTS, overwrite=overwrite, inputs=inputs) as folder:
        near = [*zip(places["lon"], places["lat"], strict=True)], max(radii)
        landscape = read_landscape([isotope], Assumptions(), folder.path, progress, near=near)

        def write(results: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
            nearest = nearest_sites(isotope.sites, places, NEAREST)
            ranges = _ranges(landscape, places, radii, progress)
            ranges["nearest_sample_km"] = nearest["km"].groupby(level=0).min()
            ranges["input_rows"] = keys.value_counts(sort=False).to_numpy()[ranges.index]
            nearest.insert(0, "id", places["id"].to_numpy()[nearest.index.astype(int)])
            gallery = Gallery.for_print(results, figures)
            write_local_report(
                results / "report.html", gallery, landscape, isotope, ranges, nearest, columns
            )
            ranges = with_own_columns(ranges, own.iloc[ranges.index])
            tables = {"local": ranges, "nearest": nearest, "columns": columns}
            for name, frame in tables.items():
                if not frame.empty:
                    write_table(frame, results / f"{name}.csv")
            return ranges.reset_index(drop=True), nearest.reset_index(drop=True)

        asked = places, own, keys, columns, radii, figures, isotope.identity(hashed=False)
        tables = folder.produce(write, lambda: joblib.hash((asked, landscape.fingerprint())))
    if len(lost := tables[0].query("area_km2 == 0")["id"].unique()):
        message = f"{read.name}: off the map, so with an empty range: {some(lost)}."
        warnings.warn(message, IsoscapeWarning, stacklevel=2)
    for line in cut_by_the_edge(tables[0]):
        warnings.warn(line, IsoscapeWarning, stacklevel=2)
    return LocalRanges(folder.path, *tables, columns)


def _radii(km: float | Sequence[float]) -> list[float]:
    radii = sorted(set(np.ravel(km).astype(float).tolist()))
    if not 0 < len(radii) <= MOST_RADII:
        raise IsoscapeError(f"{option('km')} takes 1 to {MOST_RADII} radii, not {len(radii)}.")
    for radius in radii:
        check_radius(radius, option("km", python="km"))
    return radii


def _ranges(
    landscape: Landscape, places: pd.DataFrame, radii: Sequence[float], progress: Progress
) -> pd.DataFrame:
    """A row for each place and radius, indexed by the place's position."""
    sites, rows = [*zip(places["lon"], places["lat"], strict=True)], {}
    # Neighbours come in turn, so that a large map's chunks are each at hand for all their sites.
    order = sorted(set(sites), key=lambda site: (site[1] // 5, site[0]))
    for done, site in enumerate(order, start=1):
        rows[site] = [_row(Neighbourhood(landscape, site, km)) for km in radii]
        progress("Local ranges", done, len(order))
    named = zip(places["id"], sites, strict=True)
    ranges = pd.DataFrame([{"id": name} | row for name, site in named for row in rows[site]])
    if not ranges["area_km2"].any():
        raise IsoscapeError("No site lies on the map; check that lon and lat are not swapped.")
    return ranges.set_axis(np.arange(len(sites)).repeat(len(radii)))


def _row(near: Neighbourhood) -> dict[str, float]:
    ranges = dict(zip(RANGES, near.ranges().round(TABLE_DECIMALS), strict=True))
    return {
        "lon": near.site[0],
        "lat": near.site[1],
        "km": near.km,
        "mean": round(near.mean(), TABLE_DECIMALS) if near.cells else math.nan,
        **{name: ranges[name] for name in ("median", "lower95", "upper95", "lower68", "upper68")},
        "area_km2": float(f"{near.area_km2:.7g}"),
        "beyond_edge_share": round(near.beyond_share, 4),
        "extrapolating_share": round(near.veiled_share, 4),
    }
