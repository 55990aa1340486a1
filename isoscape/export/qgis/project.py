"""QGIS projects, written without QGIS. Paths are relative, so a folder can be moved or shared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, urlencode
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, ZipFile

import geopandas
import pandas as pd
import pyogrio
import rasterio

from isoscape.degrees import wrap_longitudes
from isoscape.errors import IsoscapeError
from isoscape.export.crs import CrsNames, crs_names
from isoscape.export.qgis.layers import Group, Layer, Points, Raster, Regions
from isoscape.export.style import render_for_qgis
from isoscape.formats.layout import PROJECT
from isoscape.grid import LONLAT, is_geographic
from isoscape.runtime.files import PathLike, staged
from isoscape.runtime.vectors import readable

_MARGIN = 0.02


def write_project(folder: Path, layers: Sequence[Layer], title: str = "isoscape") -> Path:
    """Write `isoscape.qgz` for layers listed from the top down, whose files are in `folder`.

    Paths are relative to `folder`, or absolute. The lowest raster sets the CRS and the view.

    Parameters
    ----------
    folder
        The project's folder.
    layers
        The layers, from the top down.
    title
        The project's title.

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
    rasters = [layer for layer in _flatten(layers) if isinstance(layer, Raster)]
    if not rasters:
        raise IsoscapeError("A QGIS project needs at least one raster.")
    reader = _Reader(folder, rasters[-1])
    tree = [reader.node(layer) for layer in layers]
    view = {"crs": reader.crs, "extent": reader.extent}
    text = render_for_qgis("project.qgs", title=title, tree=tree, leaves=reader.leaves, **view)
    path = folder / PROJECT
    with staged(path) as temporary, ZipFile(temporary, "w", ZIP_DEFLATED) as archive:
        for name, content in {"isoscape.qgs": text, **reader.attachments}.items():
            archive.writestr(name, content)
    return path


def _flatten(layers: Sequence[Layer]) -> Iterator[Layer]:
    for layer in layers:
        yield from _flatten(layer.layers) if isinstance(layer, Group) else [layer]


@dataclass(frozen=True)
class _Leaf:
    layer: Raster | Points | Regions
    id: str
    provider: str
    source: str
    crs: CrsNames
    pipe: str = ""


@dataclass(frozen=True)
class _Branch:
    layer: Group
    children: Sequence["_Leaf | _Branch"]
    shown: int


class _Reader:
    """Looks up what QGIS must be told about each layer's file."""

    def __init__(self, folder: Path, base: Raster) -> None:
        self.folder = folder.resolve()
        self.crs, self.extent = _view(self.resolve(base.path))
        self.attachments: dict[str, str] = {}
        self.leaves: list[_Leaf] = []
        self._vector_crs: dict[tuple[Path, str | None], CrsNames] = {}

    def resolve(self, path: PathLike) -> Path:
        resolved = (self.folder / path).resolve()
        if not (resolved.is_file() and resolved.is_relative_to(self.folder)):
            raise IsoscapeError(f"{path} is not a file in {self.folder}, the project's folder.")
        return resolved

    def node(self, layer: Layer) -> _Leaf | _Branch:
        if isinstance(layer, Group):
            return self._branch(layer)
        path = self.resolve(layer.path)
        source = f"./{path.relative_to(self.folder).as_posix()}"
        identifier = f"isoscape_layer_{len(self.leaves):05}"
        match layer:
            case Raster():
                leaf = _Leaf(layer, identifier, "gdal", source, _view(path)[0], _pipe(path))
            case Points() if turned := self._turned(path, layer):
                self.attachments[f"{identifier}.geojson"] = turned
                source = f"attachment:{identifier}.geojson"
                leaf = _Leaf(layer, identifier, "ogr", source, crs_names(LONLAT))
            case Points():
                source = points_source(source, layer)
                leaf = _Leaf(layer, identifier, "delimitedtext", source, crs_names(LONLAT))
            case Regions():
                source = regions_source(source, layer)
                leaf = _Leaf(layer, identifier, "ogr", source, self._crs(path, layer.layer))
        self.leaves.append(leaf)
        return leaf

    def _branch(self, group: Group) -> _Branch:
        shown = next((index for index, layer in enumerate(group.layers) if layer.visible), -1)
        layers = [
            replace(layer, visible=index == shown) if group.exclusive else layer
            for index, layer in enumerate(group.layers)
        ]
        return _Branch(group, [self.node(layer) for layer in layers], shown)

    def _turned(self, path: Path, points: Points) -> str | None:
        """The points as GeoJSON with longitudes past 180, if the map has such longitudes.

        QGIS would draw a point at -175 a whole turn away from its cell at 185.
        """
        if not is_geographic(self.crs.wkt):
            return None
        table = pd.read_csv(path, dtype={"id": str}).dropna(subset=[points.lon, points.lat])
        centre = (self.extent["xmin"] + self.extent["xmax"]) / 2
        lon = wrap_longitudes(table[points.lon].to_numpy(float), centre)
        if (lon == table[points.lon]).all():
            return None
        places = geopandas.points_from_xy(lon, table[points.lat])
        return geopandas.GeoDataFrame(table, geometry=places).to_json(drop_id=True)

    def _crs(self, path: Path, layer: str | None) -> CrsNames:
        if (path, layer) not in self._vector_crs:
            self._vector_crs[path, layer] = crs_names(
                pyogrio.read_info(readable(path), layer)["crs"]
            )
        return self._vector_crs[path, layer]


def _view(path: Path) -> tuple[CrsNames, dict[str, float]]:
    """A raster's CRS, and its extent with a margin."""
    with rasterio.open(path) as raster:
        left, bottom, right, top = raster.bounds
        crs = crs_names(raster.crs.to_wkt(version="WKT2_2019"))
    (left, right), (bottom, top) = sorted((left, right)), sorted((bottom, top))
    x, y = (right - left) * _MARGIN, (top - bottom) * _MARGIN
    return crs, {"xmin": left - x, "ymin": bottom - y, "xmax": right + x, "ymax": top + y}


def _pipe(raster: Path) -> str:
    """The renderer in a raster's style. A project holds its own copy and never reads the `.qml`."""
    style = raster.with_suffix(".qml")
    pipe = ElementTree.parse(style).find("pipe") if style.exists() else None
    if pipe is None:
        raise IsoscapeError(f"{raster} has no raster style beside it; call write_style first.")
    return ElementTree.tostring(pipe, encoding="unicode")


def points_source(path: str, points: Points) -> str:
    options = {"type": "csv", "xField": points.lon, "yField": points.lat, "crs": LONLAT}
    return f"file:{quote(path)}?{urlencode(options, safe=':', quote_via=quote)}"


def regions_source(path: str, regions: Regions) -> str:
    parts = [path]
    if regions.layer:
        parts.append(f"layername={regions.layer}")
    if regions.where:
        tests = [f'"{column}" = {_literal(value)}' for column, value in regions.where.items()]
        parts.append(f"subset={' AND '.join(tests)}")
    return "|".join(parts)


def _literal(value: str | float) -> str:
    """A value in SQLite's syntax."""
    if not isinstance(value, str):
        return str(value)
    if value.isprintable() and "|" not in value:
        return "'" + value.replace("'", "''") + "'"
    # QGIS splits a source at "|", and XML cannot hold control characters.
    return f"CAST(X'{value.encode().hex()}' AS TEXT)"
