"""What QGIS must be told about each layer: where its data are, their CRS, and how to draw them."""

import io
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

import geopandas
import pandas as pd
import pyogrio.raw
import rasterio

from isoscape.degrees import wrap_longitudes
from isoscape.errors import IsoscapeError
from isoscape.export.credits import Attribution
from isoscape.export.crs import CrsNames, crs_names
from isoscape.export.qgis import symbols
from isoscape.export.qgis.layers import Group, Layer, Lines, Points, Raster, Regions, Shapes, Single
from isoscape.export.templating import inert
from isoscape.grid import LONLAT, Grid, is_geographic
from isoscape.runtime.files import PathLike
from isoscape.runtime.vectors import readable


@dataclass(frozen=True)
class Leaf:
    """A layer as a project describes it. A raster has a `pipe`, and any other a `renderer`."""

    layer: Single
    id: str
    provider: str
    source: str
    crs: CrsNames
    pipe: str = ""
    renderer: symbols.Renderer | None = None
    labels: symbols.Lettering | None = None
    legend: dict[str, str] = field(default_factory=dict)
    """Changes to its entries in the legend."""


@dataclass(frozen=True)
class Branch:
    """A group, and the position of the layer that an exclusive one shows."""

    layer: Group
    children: Sequence["Leaf | Branch"]
    shown: int

    @property
    def holds_groups_alone(self) -> bool:
        """Then its name would be one heading too many in a printed legend."""
        return all(isinstance(it, Branch) for it in self.children)


class LayerSources:
    """Looks up the layers of a project in `folder`, whose view is `grid`."""

    def __init__(self, folder: Path, grid: Grid) -> None:
        self._folder, self._grid = folder.resolve(), grid
        self.attachments: dict[str, bytes] = {}
        self.leaves: list[Leaf] = []
        self._vector_crs: dict[tuple[Path, str | None], CrsNames] = {}

    def node(self, layer: Layer) -> Leaf | Branch:
        """A layer's place in the tree."""
        if isinstance(layer, Group):
            return self._branch(layer)
        self.leaves.append(leaf := self._leaf(layer, f"isoscape_layer_{len(self.leaves):05}"))
        return leaf

    def _branch(self, group: Group) -> Branch:
        shown = next((index for index, layer in enumerate(group.layers) if layer.visible), -1)
        layers = [
            replace(layer, visible=index == shown) if group.exclusive else layer
            for index, layer in enumerate(group.layers)
        ]
        credited = (
            replace(it, credit=Attribution.joined([it.credit, group.credit])) for it in layers
        )
        return Branch(group, [*map(self.node, credited)], shown)

    def _leaf(self, layer: Single, name: str) -> Leaf:
        match layer:
            case Raster():
                path = file_in(self._folder, layer.path)
                crs, pipe = crs_names(grid_of(path).crs), _pipe(path)
                legend = _raster_legend(layer, pipe.count("<item "))
                return Leaf(layer, name, "gdal", self._relative(path), crs, pipe, legend=legend)
            case Regions() | Lines():
                path = file_in(self._folder, layer.path)
                source, crs = _subset(self._relative(path), layer), self._crs(path, layer.layer)
                return Leaf(layer, name, "ogr", source, crs, "", _line_renderer(layer))
            case Shapes():
                source, crs = self._attach(name, layer.shapes), crs_names(layer.shapes.crs.srs)
                return Leaf(layer, name, "ogr", source, crs, "", layer.renderer, layer.labels)
        labels = symbols.Lettering(layer.label) if layer.label else None
        look = _point_renderer(layer), labels, _point_legend(self._folder, layer)
        provider, source = self._points(layer, name)
        return Leaf(layer, name, provider, source, crs_names(LONLAT), "", *look)

    def _points(self, points: Points, name: str) -> tuple[str, str]:
        """QGIS would draw a point at -175 a whole turn away from its cell at 185."""
        is_file = not isinstance(points.path, pd.DataFrame)
        if not is_file or is_geographic(self._grid.crs):
            table = table_of(self._folder, points)
            lon = table[points.lon].to_numpy(float)
            if is_geographic(self._grid.crs):
                lon = wrap_longitudes(lon, self._grid.middle_meridian)
            if not is_file or (lon != table[points.lon]).any():
                places = geopandas.points_from_xy(lon, table[points.lat], crs=LONLAT)
                return "ogr", self._attach(name, geopandas.GeoDataFrame(table, geometry=places))
        path = self._relative(file_in(self._folder, points.path))
        return "delimitedtext", _csv_source(path, points)

    def _attach(self, name: str, shapes: geopandas.GeoDataFrame) -> str:
        form: dict = {"driver": "FlatGeobuf", "layer": name, "SPATIAL_INDEX": "NO"}
        buffer, kinds = io.BytesIO(), shapes.geom_type.unique()
        if len(shapes.columns) == len(kinds) == 1:
            # `to_file` would search long for a code for a frame's own CRS, which has none.
            form |= {"crs": shapes.crs.srs, "geometry_type": kinds[0]}
            pyogrio.raw.write(buffer, shapes.geometry.to_wkb().to_numpy(), [], [], **form)
        else:
            shapes.to_file(buffer, **form)
        self.attachments[f"{name}.fgb"] = buffer.getvalue()
        return f"attachment:{name}.fgb"

    def _relative(self, path: Path) -> str:
        return f"./{path.relative_to(self._folder).as_posix()}"

    def _crs(self, path: Path, layer: str | None) -> CrsNames:
        if (path, layer) not in self._vector_crs:
            self._vector_crs[path, layer] = crs_names(
                pyogrio.read_info(readable(path), layer)["crs"]
            )
        return self._vector_crs[path, layer]


def file_in(folder: Path, path: PathLike) -> Path:
    """A layer's file, which must lie in the project's folder."""
    resolved = (folder / path).resolve()
    if not (resolved.is_file() and resolved.is_relative_to(folder.resolve())):
        raise IsoscapeError(f"{path} is not a file in {folder.resolve()}, the project's folder.")
    return resolved


def grid_of(path: Path) -> Grid:
    """A raster's cells, with the CRS as QGIS reads it best."""
    with rasterio.open(path) as raster:
        return Grid(raster.crs.to_wkt(version="WKT2_2019"), raster.transform, raster.shape)


def table_of(folder: Path, points: Points) -> pd.DataFrame:
    """The rows that have a place."""
    if not isinstance(table := points.path, pd.DataFrame):
        texts = dict.fromkeys(["id", points.label], str)
        table = pd.read_csv(file_in(folder, table), dtype=texts)
    return table.dropna(subset=[points.lon, points.lat])


def _point_renderer(points: Points) -> symbols.Renderer:
    def marker(colour: str) -> symbols.Symbol:
        return symbols.marker(colour, points.size_mm, named=bool(points.label))

    if points.scale:
        return symbols.graduated(points.column, points.scale, [*map(marker, points.scale.colours)])
    if points.colours:
        markers = {text: marker(colour) for text, colour in points.colours.items()}
        return symbols.categorised(points.column, markers)
    return symbols.single(marker(points.colour))


def _line_renderer(layer: Regions | Lines) -> symbols.Renderer:
    if isinstance(layer, Regions):
        return symbols.single(symbols.outline(layer.colour, layer.width_mm))
    lines = [symbols.river(it, layer.width_mm, layer.widths) for it in layer.scale.colours]
    rising = symbols.graduated(layer.column, layer.scale, lines)
    falling = rising._replace(symbols=rising.symbols[::-1], classes=rising.classes[::-1])
    return falling if layer.highest_first else rising


def _raster_legend(raster: Raster, classes: int) -> dict[str, str]:
    """QGIS starts it with "Band 1 (Gray)". A list of entries would outlast a change of classes."""
    if raster.highest_first:
        return {"legend/node-order": ",".join(map(str, range(classes, 0, -1)))}
    return {"legend/label-0": " "}


def _point_legend(folder: Path, points: Points) -> dict[str, str]:
    """One class stands for all. A printed legend shows it only if some point is of that class."""
    if not (points.scale and points.key):
        return {}
    usual = table_of(folder, points)[points.column].quantile(0.5, interpolation="lower")
    middle = bisect_left(points.scale.breaks, usual)
    return {"legend/node-order": str(middle), f"legend/label-{middle}": inert(points.key)}


def _pipe(raster: Path) -> str:
    """The renderer in a raster's style. A project holds its own copy and never reads the `.qml`."""
    style = raster.with_suffix(".qml")
    pipe = ElementTree.parse(style).find("pipe") if style.exists() else None
    if pipe is None:
        raise IsoscapeError(f"{raster} has no raster style beside it; call write_style first.")
    return ElementTree.tostring(pipe, encoding="unicode")


def _csv_source(path: str, points: Points) -> str:
    options = {"type": "csv", "xField": points.lon, "yField": points.lat, "crs": LONLAT}
    return f"file:{quote(path)}?{urlencode(options, safe=':', quote_via=quote)}"


def _subset(path: str, regions: Regions | Lines) -> str:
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
