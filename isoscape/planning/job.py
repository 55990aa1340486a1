"""`plan`: from a build to the places to sample next."""

from numbers import Integral
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
from threadpoolctl import threadpool_limits

from isoscape import __version__
from isoscape.builds import backdrop
from isoscape.builds.stored import StoredBuild, open_build
from isoscape.errors import IsoscapeError, option
from isoscape.export.credits import Attribution
from isoscape.export.qgis import Points, write_project
from isoscape.formats import layout
from isoscape.isotopes import Quantity
from isoscape.planning.choosing import Choice, among, anywhere, reasons_against
from isoscape.planning.land import Area, land_bounds
from isoscape.planning.report import COLOUR, write_plan_report
from isoscape.planning.result import SamplingPlan
from isoscape.rasters.features import Features, read_polygons
from isoscape.runtime.digests import digest
from isoscape.runtime.files import PathLike, write_bytes
from isoscape.runtime.output.folder import open_output
from isoscape.samples import Places, read_sites
from isoscape.tables import Sheets, TableSource, Where, write_table

MOST_SITES = 1000

_WORLD = (-180, -90, 180, 90)
_OUTPUTS = (
    *("plan.csv", "plan.gpx", "report.html", layout.PROJECT, "dropped.csv", "columns.csv"),
    *("existing_sites.csv", *backdrop.FILES),
)
_MARGIN_CELLS = 10
_NAMESPACE = "http://www.topografix.com/GPX/1/1"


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
    built = open_build(build)
    if (old := built.sites[["lon", "lat"]]).empty:
        raise IsoscapeError(
            f"{built.folder} has no sites in {layout.SITES}; restore it, or build again."
        )
    inputs = [built.raster("mean"), built.raster("width95"), built.folder / layout.SITES]
    given = [*inputs, within, candidates]
    with open_output(output, "plan", _OUTPUTS, overwrite=overwrite, inputs=given) as folder:
        polygons = None if within is None else Features.of(read_polygons(within).geometry)
        places = None if candidates is None else read_sites(candidates, **reading)
        # Between so many small products, BLAS's threads would spin for longer than they work.
        with threadpool_limits(1):
            choice, dropped = _choose(built, polygons, places, int(sites))
        columns = pd.DataFrame() if places is None else places.columns
        table = choice.sites.reset_index(drop=True)
        result = SamplingPlan(folder.path, table, choice.km_before, dropped, columns)
        around = pd.concat([choice.land, table[["lon", "lat"]]])
        beneath = backdrop.Backdrop.around(built, around, _MARGIN_CELLS * built.grid.cell_km)
        tables = (table, dropped, columns, old)
        on_map = old[built.grid.holds(*built.grid.from_lonlat(*old.to_numpy().T))]
        folder.produce(
            lambda results: _write(results, result, on_map, beneath),
            lambda: digest(*(it.to_csv() for it in tables), beneath.mean.values.tobytes()),
        )
    return result


def _choose(
    built: StoredBuild, polygons: Features | None, places: Places | None, count: int
) -> tuple[Choice, pd.DataFrame]:
    if places is None:
        return anywhere(built, Area.of(land_bounds(built), polygons), count), pd.DataFrame()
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


def _write(
    folder: Path, result: SamplingPlan, old: pd.DataFrame, beneath: backdrop.Backdrop
) -> None:
    built = beneath.built
    quantity, samples = built.quantity, Attribution.of(built.recipe, "samples", "background")
    tables = {"plan": result.sites, "existing_sites": old}
    for name, table in (tables | {"dropped": result.dropped, "columns": result.columns}).items():
        if len(table.columns):
            write_table(table, folder / f"{name}.csv")
    write_waypoints(folder / "plan.gpx", result.sites, quantity)
    layers = [
        Points("plan.csv", "New sites, by rank", colour=COLOUR, size_mm=2.8, label="rank"),
        Points("existing_sites.csv", "Sites of the build", size_mm=1.2, credit=samples),
    ]
    write_project(folder, [*layers, *beneath.write(folder)], "Where to sample next", beneath.frame)
    write_plan_report(folder / "report.html", result, old, beneath)


def write_waypoints(path: Path, sites: pd.DataFrame, quantity: Quantity) -> None:
    """Names start with the rank, padded so that a receiver lists them in order."""
    root = ElementTree.Element(
        "gpx", version="1.1", creator=f"isoscape {__version__}", xmlns=_NAMESPACE
    )
    for site in sites.to_dict("records"):
        # GPX allows -180 but not 180.
        lon = (round(site["lon"], 6) + 180) % 360 - 180
        point = ElementTree.SubElement(root, "wpt", lat=f"{site['lat']:.6f}", lon=f"{lon:.6f}")
        name = f"{site['rank']:0{len(str(len(sites)))}} {site.get('id', '')}".strip()
        ElementTree.SubElement(point, "name").text = "".join(
            letter if letter.isprintable() else " " for letter in name
        )
        mean = format(site["mean"], quantity.rough_digits)
        ElementTree.SubElement(point, "desc").text = f"Predicted {quantity.label} {mean}"
    ElementTree.indent(root)
    write_bytes(path, ElementTree.tostring(root, "utf-8", xml_declaration=True))
