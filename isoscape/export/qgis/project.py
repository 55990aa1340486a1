"""QGIS projects, written without QGIS. Paths are relative, so a folder can be moved or shared."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import geopandas
import numpy as np
from rasterio.transform import array_bounds

from isoscape.errors import IsoscapeError
from isoscape.export.credits import Attribution
from isoscape.export.crs import crs_names
from isoscape.export.figures.maps import preview
from isoscape.export.framing import Framing, degrees_shown
from isoscape.export.qgis.layers import Group, Layer, Lines, Points, Raster, Regions, Shapes
from isoscape.export.qgis.overlays import base_layers, world_graticule
from isoscape.export.qgis.sheet import PrintSheet
from isoscape.export.qgis.sources import LayerSources, file_in, grid_of, table_of
from isoscape.export.style import render_for_qgis
from isoscape.formats.layout import PROJECT
from isoscape.grid import LONLAT, Grid
from isoscape.runtime.files import staged
from isoscape.runtime.vectors import readable

_MARGIN, _BASE_MARGIN = 0.02, 0.4
_AROUND_POINTS_KM = 120


def write_project(
    folder: Path, layers: Sequence[Layer], title: str = "isoscape", frame: Grid | None = None
) -> Path:
    """Write `isoscape.qgz` for layers listed from the top down, whose files are in `folder`.

    Paths are relative to `folder`, or absolute. The lowest raster sets the CRS and the view.
    The project also gets borders, rivers and towns, and a print layout.

    Parameters
    ----------
    folder
        The project's folder.
    layers
        The layers, from the top down.
    title
        The project's title.
    frame
        What the print layout shows, in a projection in metres; by default all of the lowest raster.

    Returns
    -------
    pathlib.Path
        The project's file.

    Examples
    --------
    >>> from isoscape.export.qgis import Raster, write_project
    >>> write_project(Path("demo"), [Raster("sd.tif", "SD")]).name
    'isoscape.qgz'
    """
    given = Framing(frame, is_world=False) if frame else None
    grid, framing = _framing(folder, [*_flatten(layers)], given)
    sources = LayerSources(folder, grid)
    tree = [sources.node(layer) for layer in _with_base_map(layers, grid, framing)]
    credit = Attribution.joined(it.layer.credit for it in sources.leaves)
    view = {"crs": crs_names(grid.crs), "extent": _extent(grid), "degrees": crs_names(LONLAT)}
    sheet = PrintSheet.of(framing, credit)
    text = render_for_qgis(
        "project.qgs", title=title, tree=tree, leaves=sources.leaves, sheet=sheet, **view
    )
    path = folder / PROJECT
    with (
        staged(path) as temporary,
        ZipFile(temporary, "w", ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, content in {"isoscape.qgs": text.encode(), **sources.attachments}.items():
            archive.writestr(name, content)
    return path


def _flatten(layers: Sequence[Layer]) -> Iterator[Layer]:
    for layer in layers:
        yield from _flatten(layer.layers) if isinstance(layer, Group) else [layer]


def _rivers(layers: Sequence[Layer]) -> Iterator[Lines]:
    """A river sets the view by itself, and Natural Earth's coarse copy would run beside it."""
    return (it for it in _flatten(layers) if isinstance(it, Lines))


def _framing(folder: Path, layers: Sequence[Layer], given: Framing | None) -> tuple[Grid, Framing]:
    """The project's view, and the print layout's unless that is given."""
    if rasters := [it for it in layers if isinstance(it, Raster)]:
        return grid_of(path := file_in(folder, rasters[-1].path)), given or _around_cells(path)
    layers = [*_rivers(layers)][-1:] or layers
    places = np.vstack([np.empty((0, 2)), *(_places(folder, it) for it in layers)])
    if not len(places):
        raise IsoscapeError("A QGIS project needs at least one layer with something in it.")
    has_points_alone = all(isinstance(it, Points) for it in layers)
    framing = Framing.around(
        places[:, 0], places[:, 1], _AROUND_POINTS_KM if has_points_alone else 1
    )
    return framing.grid, given or framing


def _around_cells(raster: Path) -> Framing:
    shown = preview(raster, 400)
    cells = np.argwhere(~np.isnan(shown.values) | np.isnan(shown.values).all())
    lon, lat = shown.grid.to_lonlat(*(cells.T + 0.5))
    known = np.isfinite(lon)
    return Framing.around(lon[known], lat[known], shown.grid.cell_km)


def _places(folder: Path, layer: Layer) -> np.ndarray:
    """A row for the longitude and latitude of each of a vector layer's points."""
    match layer:
        case Points():
            return table_of(folder, layer)[[layer.lon, layer.lat]].to_numpy(float)
        case Regions() | Lines():
            path = readable(file_in(folder, layer.path))
            shapes = geopandas.read_file(path, layer=layer.layer, columns=[])
        case Shapes():
            shapes = layer.shapes
    return shapes.to_crs(LONLAT).get_coordinates().to_numpy()


def _with_base_map(layers: Sequence[Layer], grid: Grid, framing: Framing) -> list[Layer]:
    """Its lines go over the rasters and under what stands above those, and its land under all."""
    base = base_layers(degrees_shown(framing.grid, _BASE_MARGIN, grid))
    if any(_rivers(layers)):
        base.pop("rivers", None)
    land = [base.pop("land")] if "land" in base else []
    over = [*base.values(), *(world_graticule(framing.grid) if framing.is_world else ())]
    filled = (any(isinstance(it, Raster) for it in _flatten([layer])) for layer in layers)
    at = next((index for index, is_filled in enumerate(filled) if is_filled), len(layers))
    lines = [Group("Base map", over, expanded=False)] if over else []
    return [*layers[:at], *lines, *layers[at:], *land]


def _extent(grid: Grid) -> dict[str, float]:
    """With a margin."""
    left, bottom, right, top = array_bounds(*grid.shape, grid.transform)
    (left, right), (bottom, top) = sorted((left, right)), sorted((bottom, top))
    x, y = (right - left) * _MARGIN, (top - bottom) * _MARGIN
    return {"xmin": left - x, "ymin": bottom - y, "xmax": right + x, "ymax": top + y}
