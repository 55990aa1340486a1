"""`plan`: from a build to the places to sample next."""

import os
from numbers import Integral
from pathlib import Path

import pandas as pd
from rasterio.windows import Window

from isoscape.errors import IsoscapeError, option
from isoscape.export.cog import Bands, write_cog
from isoscape.export.map_figures import Preview
from isoscape.export.qgis import PROJECT_NAME, Points, Raster, write_project
from isoscape.export.style import write_style
from isoscape.planning.built import FILES, Built
from isoscape.planning.choosing import Choice, among, anywhere, reasons_against
from isoscape.planning.land import Area
from isoscape.planning.report import COLOUR, write_plan_report
from isoscape.planning.result import SamplingPlan
from isoscape.planning.waypoints import write_waypoints
from isoscape.runtime.digests import digest
from isoscape.runtime.files import PathLike
from isoscape.runtime.output import open_output
from isoscape.samples import Places, read_sites
from isoscape.stack.vector import Features, read_polygons
from isoscape.tables import Sheets, TableSource, Where, write_table

MOST_SITES = 1000

_WORLD = (-180, -90, 180, 90)
_OUTPUTS = (
    *("plan.csv", "plan.gpx", "report.html", PROJECT_NAME, "dropped.csv", "columns.csv"),
    *("existing_sites.csv", "backdrop.tif", "backdrop.qml"),
)


def plan(
    build: PathLike,
    output: PathLike,
    *,
    sites: int,
    within: TableSource | None = None,
    candidates: TableSource | None = None,
    sheet: Sheets = None,
    where: Where = None,
    encoding: str | None = None,
    id: str | None = None,
    lon: str | None = None,
    lat: str | None = None,
    crs: str | None = None,
    overwrite: bool = False,
) -> SamplingPlan:
    """Say where to sample next, and write a table, GPX waypoints, a report and a QGIS project.

    The new sites fill the gaps between those of the build, on mapped land, most useful first.

    Parameters
    ----------
    build
        A build's folder.
    output
        The folder to write to.
    sites
        How many new sites, up to 1,000.
    within
        Polygons, as a file or a GeoDataFrame. The plan is for the land inside them.
    candidates
        A table of places. The sites are chosen among them.
    sheet
        The candidates' sheet in a workbook; several, or "all".
    where
        Keeps only the candidates whose columns have these values.
    encoding
        For text that is not Unicode.
    id
        The column that names the candidates.
    lon
        The column of their longitudes or eastings.
    lat
        The column of their latitudes or northings.
    crs
        The CRS of those columns, if they are not degrees.
    overwrite
        Whether to replace an earlier plan there.

    Returns
    -------
    SamplingPlan
        Its ``sites`` are the rows of ``plan.csv``.

    Examples
    --------
    >>> isoscape.plan("demo", "next", sites=3).sites["rank"].tolist()
    [1, 2, 3]
    """
    if isinstance(sites, bool) or not isinstance(sites, Integral) or not 1 <= sites <= MOST_SITES:
        raise IsoscapeError(f"{option('sites', sites)}: give a whole number, 1 to {MOST_SITES:,}.")
    reading: dict = {"sheet": sheet, "where": where, "encoding": encoding}
    reading |= {"id": id, "lon": lon, "lat": lat, "crs": crs}
    if candidates is None and (given := [name for name, value in reading.items() if value]):
        raise IsoscapeError(f"{option(given[0])} is for the table of {option('candidates')}.")
    built = Built.open(build)
    inputs = [built.folder / name for name in FILES]
    inputs += [Path(it) for it in (within, candidates) if isinstance(it, str | os.PathLike)]
    with open_output(output, "plan", _OUTPUTS, overwrite=overwrite, inputs=inputs) as folder:
        polygons = None if within is None else Features.of(read_polygons(within).geometry)
        places = None if candidates is None else read_sites(candidates, **reading)
        choice, dropped = _choose(built, polygons, places, int(sites))
        columns = pd.DataFrame() if places is None else places.columns
        table = choice.sites.reset_index(drop=True)
        result = SamplingPlan(folder.path, table, choice.km_before, dropped, columns)
        shown = built.preview(pd.concat([choice.land, table[["lon", "lat"]]]))
        built.stamps.check()
        tables = (table, dropped, columns, built.sites)
        folder.produce(
            lambda results: _write(results, result, built.sites_on_map(), shown),
            lambda: digest(*(it.to_csv() for it in tables), shown.values.tobytes()),
        )
    return result


def _choose(
    built: Built, polygons: Features | None, places: Places | None, count: int
) -> tuple[Choice, pd.DataFrame]:
    if places is None:
        return anywhere(built, Area.of(built.bounds(), polygons), count), pd.DataFrame()
    rows = places.rows[["id", "lon", "lat"]].reset_index(drop=True)
    reasons = reasons_against(built, rows, Area.of(_WORLD, polygons))
    dropped = rows.assign(reason=reasons)[reasons != ""].reset_index(drop=True)
    if len(rows) - len(dropped) < count:
        causes = "".join(f"; {n:,} {it}" for it, n in dropped["reason"].value_counts().items())
        raise IsoscapeError(
            f"{places.name} has {len(rows) - len(dropped):,} candidates that can be used{causes}. "
            f"That is fewer than {option('sites', count)}; ask for fewer, or give more."
        )
    choice = among(built, rows[reasons == ""], count)
    details = places.details.reset_index(drop=True)
    details = details.rename(columns={name: f"{name}_given" for name in choice.sites})
    return choice._replace(sites=choice.sites.join(details)), dropped


def _write(folder: Path, result: SamplingPlan, old: pd.DataFrame, shown: Preview) -> None:
    tables = {"plan": result.sites, "existing_sites": old}
    for name, table in (tables | {"dropped": result.dropped, "columns": result.columns}).items():
        if len(table.columns):
            write_table(table, folder / f"{name}.csv")
    write_waypoints(folder / "plan.gpx", result.sites)
    blocks = [(Window(0, 0, *shown.grid.shape[::-1]), shown.values)]
    write_cog(folder / "backdrop.tif", shown.grid, blocks, Bands(["Mean 87Sr/86Sr, for display"]))
    scale = write_style(folder / "backdrop.tif", "ratio")
    layers = [
        Points("plan.csv", "New sites", colour=COLOUR, size_mm=3.2),
        Points("existing_sites.csv", "Sites of the build", size_mm=1.2),
    ]
    write_project(folder, [*layers, Raster("backdrop.tif", "Mean")], "Where to sample next")
    write_plan_report(folder / "report.html", result, old, shown, scale)
