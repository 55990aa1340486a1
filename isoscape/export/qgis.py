"""QGIS projects, written without QGIS. Paths are relative, so a folder can be moved or shared."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote, urlencode
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, ZipFile

import geopandas
import pandas as pd
import pyogrio
import rasterio

from isoscape.errors import IsoscapeError
from isoscape.export.crs import CrsNames, crs_names
from isoscape.export.scales import Kind, Scale
from isoscape.export.style import render, write_style
from isoscape.files import PathLike, staged
from isoscape.grid import LONLAT, is_geographic, wrap
from isoscape.runtime.vectors import readable

PROJECT_NAME = "isoscape.qgz"

_BUILD_MAPS: dict[str, tuple[str, Kind]] = {
    "mean": ("Mean", "ratio"),
    "median": ("Median", "ratio"),
    "lower95": ("Lower end of the 95% interval", "ratio"),
    "upper95": ("Upper end of the 95% interval", "ratio"),
    "sd": ("Standard deviation", "spread"),
    "width95": ("Width of the 95% interval", "spread"),
}
_MARGIN = 0.02


@dataclass(frozen=True)
class _Entry:
    _: KW_ONLY
    visible: bool = True
    expanded: bool = True
    """Whether the legend starts unfolded."""


@dataclass(frozen=True)
class Raster(_Entry):
    """A raster, drawn with the `.qml` beside it."""

    path: PathLike
    name: str


@dataclass(frozen=True)
class Points(_Entry):
    """A CSV with degrees in two columns. With a `scale`, each point is coloured by `column`."""

    path: PathLike
    name: str
    _: KW_ONLY
    lon: str = "lon"
    lat: str = "lat"
    column: str = "sr87_sr86"
    scale: Scale | None = None
    colour: str = "#000000"
    size_mm: float = 2.4


@dataclass(frozen=True)
class Regions(_Entry):
    """Outlines of a GeoPackage's polygons: those whose columns have the values in `where`."""

    path: PathLike
    name: str
    _: KW_ONLY
    layer: str | None = None
    where: Mapping[str, str | float] = field(default_factory=dict)
    colour: str = "#e31a1c"
    width_mm: float = 0.3


@dataclass(frozen=True)
class Group(_Entry):
    """A folder of layers. An `exclusive` one shows one at a time, at first its first visible."""

    name: str
    layers: Sequence["Layer"]
    _: KW_ONLY
    exclusive: bool = False


Layer: TypeAlias = Raster | Points | Regions | Group


def write_build_project(folder: Path) -> Path:
    """Style every map of a build, and write the project that shows them with the sites."""
    maps, scales = [], {}
    for stem, (name, kind) in _BUILD_MAPS.items():
        scales[stem] = write_style(folder / f"{stem}.tif", kind)
        maps.append(Raster(f"{stem}.tif", name, expanded=stem == "mean"))
    layers: list[Layer] = [
        Points(
            "sites.csv",
            "Sites, measured 87Sr/86Sr",
            scale=scales["mean"],
            size_mm=1.8,
            expanded=False,
        )
    ]
    if (folder / "unseen_class.tif").exists():
        write_style(folder / "unseen_class.tif", "flag")
        layers.append(
            Raster(
                "unseen_class.tif", "Has a class that no site has", visible=False, expanded=False
            )
        )
    write_style(folder / "applicability.tif", "applicability")
    layers.append(Raster("applicability.tif", "Applicability"))
    layers.append(Group("Predicted 87Sr/86Sr", maps, exclusive=True))
    return write_project(folder, layers, title="87Sr/86Sr isoscape")


def write_project(folder: Path, layers: Sequence[Layer], title: str = "isoscape") -> Path:
    """Write `isoscape.qgz` for layers listed from the top down, whose files are in `folder`.

    Paths are relative to `folder`, or absolute. The lowest raster sets the CRS and the view.
    """
    rasters = [layer for layer in _flatten(layers) if isinstance(layer, Raster)]
    if not rasters:
        raise IsoscapeError("A QGIS project needs at least one raster.")
    reader = _Reader(folder, rasters[-1])
    tree = [reader.node(layer) for layer in layers]
    view = {"crs": reader.crs, "extent": reader.extent}
    text = render("project.qgs.jinja", title=title, tree=tree, leaves=reader.leaves, **view)
    path = folder / PROJECT_NAME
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
                source = _points_source(source, layer)
                leaf = _Leaf(layer, identifier, "delimitedtext", source, crs_names(LONLAT))
            case Regions():
                source = _regions_source(source, layer)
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
        lon = wrap(table[points.lon].to_numpy(float), centre)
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


def _points_source(path: str, points: Points) -> str:
    options = {"type": "csv", "xField": points.lon, "yField": points.lat, "crs": LONLAT}
    return f"file:{quote(path)}?{urlencode(options, safe=':', quote_via=quote)}"


def _regions_source(path: str, regions: Regions) -> str:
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
