"""What a QGIS project can show."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TypeAlias

import geopandas
import pandas as pd

from isoscape.export.credits import Attribution
from isoscape.export.figures.scales import Scale
from isoscape.export.qgis.symbols import Lettering, Renderer
from isoscape.isotopes import DEFAULT
from isoscape.runtime.files import PathLike

MEASURED = "Measured, in the map's colours"
"""The `key` of samples that lie over a map."""


@dataclass(frozen=True)
class _Entry:
    _: KW_ONLY
    visible: bool = True
    expanded: bool = True
    """Whether the legend starts unfolded."""
    credit: Attribution = field(default_factory=Attribution)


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
    credit
        Whose data it shows, for its metadata and the print layout.
    highest_first
        Whether its legend starts with the highest class.
    """

    path: PathLike
    name: str
    _: KW_ONLY
    highest_first: bool = False


@dataclass(frozen=True)
class Points(_Entry):
    """A table with degrees in two columns. With `scale` or `colours`, `column` colours each point.

    Points without labels shrink as the map is zoomed out.

    Parameters
    ----------
    path
        A CSV file; or a DataFrame, which is kept inside the project.
    name
        Its name in the legend.
    visible
        Whether the layer is ticked at first.
    expanded
        Whether its legend starts unfolded.
    credit
        Whose data it shows, for its metadata and the print layout.
    lon
        The column of longitudes.
    lat
        The column of latitudes.
    column
        The column that sets the colours.
    scale
        What `write_style` gives.
    key
        Words to stand in the legend for the scale's classes, where a map shows them already.
    colours
        The colour for each text in the column.
    label
        The column to write beside each point.
    colour
        The colour without a scale.
    size_mm
        A point's diameter.
    """

    path: PathLike | pd.DataFrame
    name: str
    _: KW_ONLY
    lon: str = "lon"
    lat: str = "lat"
    column: str = DEFAULT.name
    scale: Scale | None = None
    key: str = ""
    colours: Mapping[str, str] = field(default_factory=dict)
    label: str = ""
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
    credit
        Whose data it shows, for its metadata and the print layout.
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
class Lines(_Entry):
    """A GeoPackage's lines, in the colours that a `scale` gives to the numbers of a `column`.

    They are taken for a river: the lowest sets the view, and the base map has no rivers of its own.

    Parameters
    ----------
    path
        The file.
    name
        Its name in the legend.
    column
        The column that sets the colours.
    scale
        The classes and their colours.
    visible
        Whether the layer is ticked at first.
    expanded
        Whether its legend starts unfolded.
    credit
        Whose data it shows, for its metadata and the print layout.
    layer
        The file's layer.
    where
        The value that each of these columns must have.
    width_mm
        The lines' width.
    widths
        A column of shares from 0 to 1, by which a line is wider still.
    highest_first
        Whether its legend starts with the highest class.
    """

    path: PathLike
    name: str
    column: str
    scale: Scale
    _: KW_ONLY
    layer: str | None = None
    where: Mapping[str, str | float] = field(default_factory=dict)
    width_mm: float = 0.5
    widths: str = ""
    highest_first: bool = False


@dataclass(frozen=True)
class Shapes(_Entry):
    """Lines, polygons or points that are kept inside the project."""

    shapes: geopandas.GeoDataFrame
    name: str
    renderer: Renderer
    labels: Lettering | None = None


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
    credit
        Whose data it shows, for its metadata and the print layout.
    exclusive
        Whether it shows one at a time.
    """

    name: str
    layers: Sequence["Layer"]
    _: KW_ONLY
    exclusive: bool = False


Single: TypeAlias = Raster | Points | Regions | Lines | Shapes
Layer: TypeAlias = Single | Group
