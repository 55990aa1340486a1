"""What a QGIS project can show."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TypeAlias

from isoscape.export.scales import Scale
from isoscape.runtime.files import PathLike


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
