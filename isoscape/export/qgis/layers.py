"""What a QGIS project can show."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TypeAlias

from isoscape.export.figures.scales import Scale
from isoscape.isotopes import DEFAULT
from isoscape.runtime.files import PathLike


@dataclass(frozen=True)
class _Entry:
    _: KW_ONLY
    visible: bool = True
    expanded: bool = True
    """Whether the legend starts unfolded."""


@dataclass(frozen=True)
class Raster(_Entry):
    """A raster, drawn with the `.qml` beside it.

    Parameters
    ----------
    path
        The file.
    name
        Its name in the legend.
    visible
        Whether the layer is ticked at first.
    expanded
        Whether its legend starts unfolded.
    """

    path: PathLike
    name: str


@dataclass(frozen=True)
class Points(_Entry):
    """A CSV with degrees in two columns. With a `scale`, each point is coloured by `column`.

    Parameters
    ----------
    path
        The file.
    name
        Its name in the legend.
    visible
        Whether the layer is ticked at first.
    expanded
        Whether its legend starts unfolded.
    lon
        The column of longitudes.
    lat
        The column of latitudes.
    column
        The column that sets the colours.
    scale
        What `write_style` gives.
    colour
        The colour without a scale.
    size_mm
        A point's diameter.
    """

    path: PathLike
    name: str
    _: KW_ONLY
    lon: str = "lon"
    lat: str = "lat"
    column: str = DEFAULT.name
    scale: Scale | None = None
    colour: str = "#000000"
    size_mm: float = 2.4


@dataclass(frozen=True)
class Regions(_Entry):
    """Outlines of a GeoPackage's polygons: those whose columns have the values in `where`.

    Parameters
    ----------
    path
        The file.
    name
        Its name in the legend.
    visible
        Whether the layer is ticked at first.
    expanded
        Whether its legend starts unfolded.
    layer
        The file's layer.
    where
        The value that each of these columns must have.
    colour
        The outline's colour.
    width_mm
        Its width.
    """

    path: PathLike
    name: str
    _: KW_ONLY
    layer: str | None = None
    where: Mapping[str, str | float] = field(default_factory=dict)
    colour: str = "#e31a1c"
    width_mm: float = 0.3


@dataclass(frozen=True)
class Group(_Entry):
    """A folder of layers. An `exclusive` one shows one at a time, at first its first visible.

    Parameters
    ----------
    name
        Its name in the legend.
    layers
        Its layers, from the top down.
    visible
        Whether the layer is ticked at first.
    expanded
        Whether its legend starts unfolded.
    exclusive
        Whether it shows one at a time.
    """

    name: str
    layers: Sequence["Layer"]
    _: KW_ONLY
    exclusive: bool = False


Layer: TypeAlias = Raster | Points | Regions | Group
