"""Colour scales for rasters: the classes that QGIS styles and figures share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import matplotlib
import numpy as np
import rasterio
from matplotlib.colors import BoundaryNorm, ListedColormap, to_hex

from isoscape.errors import IsoscapeError
from isoscape.isotopes import DEFAULT

Kind: TypeAlias = Literal[
    "ratio", "spread", "applicability", "flag", "posterior", "amount", "classes"
]

RATIO_MAPS = ("mean", "median", "lower95", "upper95")
"""The maps of a build that share one scale."""
MOST_CLASSES = 256
"""A raster with more codes than this is coloured as an amount."""

_UNITS = DEFAULT
"""The kinds "ratio" and "spread" are in this quantity's units. Any other is an "amount"."""
_SAMPLE_CELLS = 2**20
_DECILES = np.arange(1, 10) / 10
_EIGHTHS_AND_TAILS = (0.02, *(np.arange(1, 8) / 8), 0.98)
_PROBABILITY_BELOW = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9)
_CLEAR, _GREY = "#ffffff00", "#bdbdbdff"


@dataclass(frozen=True)
class Scale:
    """Classes between rising breaks. A break belongs to the class below it, and both ends are open.

    There is one more colour (#rrggbbaa) and one more label than there are breaks.
    """

    breaks: tuple[float, ...]
    colours: tuple[str, ...]
    labels: tuple[str, ...]
    decimals: int = 4

    @property
    def edges(self) -> tuple[float, ...]:
        """The breaks with a finite stand-in for each open end."""
        if not self.breaks:
            return 0.0, 1.0
        low, high = self.breaks[0], self.breaks[-1]
        margin = (high - low) / len(self.breaks) or abs(low) / 100 or 1.0
        return low - margin, *self.breaks, high + margin

    def for_matplotlib(self) -> tuple[ListedColormap, BoundaryNorm]:
        """`cmap` and `norm`. A colour bar's ticks belong at the breaks."""
        # Matplotlib puts a boundary in the class above it.
        boundaries = np.nextafter(self.edges, np.inf)
        return ListedColormap(self.colours), BoundaryNorm(boundaries, len(self.colours), clip=True)


VEIL = Scale(
    (1.0,), (_CLEAR, "#e0e0e0b4"), ("≤ 1: like the sampled sites", "> 1: extrapolated"), decimals=2
)
FLAG = Scale((0.0,), (_CLEAR, "#e7298ab4"), ("no", "yes"), decimals=0)
_EMPTY = Scale((), (_GREY,), ("no data",))


def scale_of(raster: Path, kind: Kind, names: Mapping[int, str] | None = None) -> Scale:
    """The scale of a raster's first band, from its overviews. `names` labels class codes.

    The ratio maps of a build all get the same scale, whichever of them is asked for.
    """
    if kind == "ratio" and raster.stem in RATIO_MAPS:
        maps = [raster.with_stem(name) for name in ("mean", "lower95", "upper95")]
        if all(path.exists() for path in maps):
            return _shared_scale(*(_sample(path)[0] for path in maps))
    if kind == "classes":
        values, whole = _sample(raster)
        return _class_scale(values, names or {}, whole)
    fixed = kind in ("applicability", "flag")
    return scale_for(np.empty(0) if fixed else _sample(raster)[0], kind)


def scale_for(values: np.ndarray, kind: Kind) -> Scale:
    """The scale of values in memory. NaN is ignored."""
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    match kind:
        case "applicability":
            return VEIL
        case "flag":
            return FLAG
        case "classes":
            return _class_scale(values, {}, whole=True)
        case "ratio":
            return _fixed_point(_deciles(values), values, "viridis")
        case "spread":
            return _fixed_point(_deciles(values), values, "magma_r")
        case "amount":
            return _free_point(_deciles(values), values, "viridis")
        case "posterior":
            return _free_point(_probability_breaks(values), values, "YlGnBu")
    raise IsoscapeError(f"No style is called {kind!r}; choose from {', '.join(get_args(Kind))}.")


def _sample(path: Path) -> tuple[np.ndarray, bool]:
    """The valid values of the finest overview that is small enough, and whether that is all."""
    with rasterio.open(path) as raster:
        shape = raster.shape
        while math.prod(shape) > _SAMPLE_CELLS:
            shape = max(shape[0] // 2, 1), max(shape[1] // 2, 1)
        cells = raster.read(1, out_shape=shape, masked=True).compressed().astype(float)
        values = cells[np.isfinite(cells)] * raster.scales[0] + raster.offsets[0]
        return values, shape == raster.shape


def _shared_scale(mean: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Scale:
    """The mean's quantiles, and two more breaks at either end for the wider interval maps."""
    if not mean.size:
        return _EMPTY
    breaks = np.quantile(mean, _EIGHTHS_AND_TAILS)
    tails = lower[lower < breaks[0]], upper[upper > breaks[-1]]
    outer = [np.quantile(tail, (1 / 3, 2 / 3)) for tail in tails if tail.size]
    values = np.concatenate([mean, lower, upper])
    return _fixed_point(np.concatenate([breaks, *outer]), values, "viridis")


def _deciles(values: np.ndarray) -> np.ndarray:
    if not values.size:
        return values
    breaks = np.unique(np.quantile(values, _DECILES))
    # Where one value fills most of the map, the deciles would leave the rest a single class.
    return breaks if len(breaks) > 4 else np.quantile(np.unique(values), _DECILES)


def _probability_breaks(values: np.ndarray) -> np.ndarray:
    """Breaks by share of the probability: most of a posterior's cells hold next to none of it."""
    held = values[values > 0]
    if not held.size:
        return held
    breaks = np.quantile(held, _PROBABILITY_BELOW, weights=held, method="inverted_cdf")
    # A plateau of the most probable cells must still stand out from the rest.
    return np.where(breaks < held.max(), breaks, held.max() * 0.9)


def _fixed_point(breaks: np.ndarray, values: np.ndarray, palette: str) -> Scale:
    """Breaks rounded to what their labels say: the last digit only where they lie close."""
    are_apart = np.diff(np.unique(breaks)).min(initial=1) >= 50 * _UNITS.last_digit
    decimals = -round(math.log10(_UNITS.last_digit)) - int(are_apart)
    return _graded(breaks.round(decimals), values, palette, f".{decimals}f", decimals)


def _free_point(breaks: np.ndarray, values: np.ndarray, palette: str) -> Scale:
    """Breaks of any size, each rounded to a tenth of the gap to its nearest neighbour, or less."""
    breaks = np.unique(breaks)
    gaps = np.diff(breaks, prepend=-np.inf, append=np.inf)
    room = np.minimum(gaps[:-1], gaps[1:])
    room = np.where(np.isfinite(room), room, np.abs(breaks) / 10)
    places = [1 - math.floor(math.log10(gap or 1)) for gap in room]
    rounded = [float(f"{round(float(b), p):.7g}") for b, p in zip(breaks, places, strict=True)]
    return _graded(np.array(rounded), values, palette, ".7g", max([0, *places]))


def _graded(
    breaks: np.ndarray, values: np.ndarray, palette: str, spec: str, decimals: int
) -> Scale:
    if not values.size:
        return _EMPTY
    low, high = values.min(), values.max()
    # Adding zero turns -0.0 into 0.0.
    kept = (np.unique(breaks[(breaks >= low) & (breaks < high)]) + 0.0).tolist()
    if texts := [format(value, spec) for value in kept]:
        between = [f"{below} to {above}" for below, above in pairwise(texts)]
        labels = [f"≤ {texts[0]}", *between, f"> {texts[-1]}"]
    else:
        labels = [" to ".join(dict.fromkeys([format(low, spec), format(high, spec)]))]
    return Scale(tuple(kept), _ramp(palette, len(labels)), tuple(labels), decimals)


def _ramp(palette: str, count: int) -> tuple[str, ...]:
    # Pale ends would vanish against the page, and black would hide outlines.
    ends = (0.0, 1.0) if palette == "viridis" else (0.06, 0.9)
    positions = np.linspace(*ends, count) if count > 1 else np.array([0.5])
    return tuple(to_hex(rgba, keep_alpha=True) for rgba in matplotlib.colormaps[palette](positions))


def _class_scale(values: np.ndarray, names: Mapping[int, str], whole: bool) -> Scale:
    codes = np.union1d(values, list(names)).tolist()
    if not codes or len(codes) > MOST_CLASSES:
        return scale_for(values, "amount")
    # An overview can miss a rare class, which must pass neither for another nor for no data.
    unsure = not whole
    classes = []
    for (previous, code), colour in zip(pairwise([-math.inf, *codes]), _apart(codes), strict=True):
        if unsure and code - previous > 1:
            classes.append((code - 0.5, _GREY, "other"))
        label = names[int(code)] if code in names else f"{code:.10g}"
        classes.append((code, colour, label))
    if unsure:
        classes.append((math.inf, _GREY, "other"))
    breaks, colours, labels = zip(*classes, strict=True)
    return Scale(breaks[:-1], colours, labels, decimals=0)


def _apart(codes: Sequence[float]) -> list[str]:
    """A colour for each code, in no order and never grey."""
    tables = (matplotlib.colormaps[name](range(20)) for name in ("tab20", "tab20b"))
    colours = [to_hex(rgba, keep_alpha=True) for table in tables for rgba in table]
    colours = [colour for colour in colours if colour[1:3] * 3 != colour[1:7]]
    colours = colours[:18:2] + colours[1:18:2] + colours[18:]
    return [colours[index % len(colours)] for index in range(len(codes))]
