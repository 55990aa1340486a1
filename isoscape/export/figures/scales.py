"""Colour scales for rasters: the classes that QGIS styles and figures share."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any, Literal, Self, TypeAlias, get_args

import matplotlib
import numpy as np
from matplotlib.colors import BoundaryNorm, ListedColormap, to_hex

from isoscape.errors import IsoscapeError
from isoscape.rasters.opening import open_with_gdal
from isoscape.rasters.wholeness import whole
from isoscape.runtime.kernels.compiling import in_place
from isoscape.runtime.storage.addresses import Location

Kind: TypeAlias = Literal[
    "ratio", "spread", "applicability", "flag", "posterior", "amount", "classes"
]

RATIO_MAPS = ("mean", "median", "lower95", "upper95")
"""The maps of a build that share one scale."""
MOST_CLASSES = 256
"""A raster with more codes than this is coloured as an amount."""
PALETTES = {"ratio": "viridis", "spread": "magma_r", "amount": "viridis"}
BLUES = ("#0c2c84", "#2575b4", "#63bfc6", "#c9e9b6")
REDS = ("#7f0a10", "#cb2b22", "#fb7f5c", "#fdd0bc")
"""The regions of origin from the inside out: where some place fits, and where none does."""
REST, HATCHING = "#d9d2c7", "#b07a2a"
"""The land outside the regions, and the lines over land where a map extrapolates."""

_INNER_LEVELS = (0.25, 0.5, 0.75)
_SAMPLE_CELLS = 2**20
_DECILES = np.arange(1, 10) / 10
_EIGHTHS_AND_TAILS = (0.02, *(np.arange(1, 8) / 8), 0.98)
_MOST_DECIMALS = 7
_LEEWAY = 0.4
"""How far a break may move to a round number, as a share of the way to the next."""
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

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """From its fields as JSON has them. They may be a stranger's, so each is converted."""
        colours = (to_hex(it, keep_alpha=True) for it in stored["colours"])
        breaks, labels = map(float, stored["breaks"]), map(str, stored["labels"])
        return cls((*breaks,), (*colours,), (*labels,), int(stored["decimals"]))

    @property
    def edges(self) -> tuple[float, ...]:
        """The breaks with a finite stand-in for each open end."""
        if not self.breaks:
            return 0.0, 1.0
        low, high = self.breaks[0], self.breaks[-1]
        margin = (high - low) / len(self.breaks) or abs(low) / 100 or 1.0
        return low - margin, *self.breaks, high + margin

    def painted(self, palette: str) -> Self:
        """The same classes in the colours of a quantity."""
        return self if self == _EMPTY else replace(self, colours=_ramp(palette, len(self.colours)))

    def for_matplotlib(self) -> tuple[ListedColormap, BoundaryNorm]:
        """`cmap` and `norm`. A colour bar's ticks belong at the breaks."""
        # Matplotlib puts a boundary in the class above it.
        boundaries = np.nextafter(self.edges, np.inf)
        return ListedColormap(self.colours), BoundaryNorm(boundaries, len(self.colours), clip=True)


VEIL = Scale(
    (1.0,), (_CLEAR, "#e0e0e0b4"), ("≤ 1: like the sampled sites", "> 1: extrapolated"), decimals=2
)
APPLICABILITY_SHADES = Scale(
    (0.25, 0.5, 0.75, 1, 1.5, 2, 3),
    ("#2166ac", "#4393c3", "#92c5de", "#d1e5f0", "#fdd9a8", "#f5a55b", "#d9650d", "#8c3503"),
    ("",) * 8,
    decimals=2,
)
FLAG = Scale((0.0,), (_CLEAR, "#e7298ab4"), ("no", "yes"), decimals=0)
_EMPTY = Scale((), (_GREY,), ("no data",))


def nested_levels(widest: float) -> list[float]:
    """The shares of the probability in the regions that a map of origin shows."""
    return [*(it for it in _INNER_LEVELS if it < widest), widest]


class ProbabilityTally:
    """Sums a map's probabilities by their size, block by block, to find its best regions."""

    _DROPPED_BITS = 11
    """Of a float32. Cells that differ by less than one part in 4,000 may be counted as one."""

    def __init__(self, stored: Callable[[np.ndarray], np.ndarray] = np.asarray) -> None:
        """`stored` rounds values as their file does, to fewer bits than are counted here."""
        self._stored = stored
        self._sums = np.zeros((1 << 31) >> self._DROPPED_BITS)

    def add(self, values: np.ndarray) -> Self:
        """Count some cells. NaN is ignored."""
        _tally(np.ravel(values).astype(np.float32, copy=False), self._DROPPED_BITS, self._sums)
        return self

    def scale(self, widest: float = 0.9, colours: Sequence[str] = BLUES) -> Scale:
        """Nested regions, each named by what it really holds: cells that tie are all inside."""
        bins = np.flatnonzero(self._sums[1:] > 0)[::-1] + 1
        held = self._sums[bins].cumsum()
        edges = self._stored((bins.astype(np.int32) << self._DROPPED_BITS).view(np.float32))
        is_last = np.diff(edges, append=-1) < 0
        edges, held = edges[is_last], held[is_last]
        levels = nested_levels(widest) if len(bins) else []
        regions: dict[int, str] = {}
        for level, colour in zip(levels[::-1], colours[::-1], strict=False):
            regions[int(np.searchsorted(held, level * held[-1] * (1 - 1e-9)))] = colour
        below = edges[[*regions]].view(np.int32) - 1
        return Scale(
            tuple(below.view(np.float32).tolist()),
            tuple(f"{it}ff" for it in (REST, *regions.values())),
            ("Rest of the map", *(f"Best {held[at] / held[-1]:.0%}" for at in regions)),
        )


@in_place
def _tally(values: np.ndarray, dropped_bits: int, sums: np.ndarray) -> None:
    for cell in range(len(values)):
        if values[cell] > 0:
            sums[np.float32(values[cell]).view(np.uint32) >> dropped_bits] += values[cell]


def scale_of(raster: Location, kind: Kind, names: Mapping[int, str] | None = None) -> Scale:
    """The scale of a raster's first band, from its overviews. `names` labels class codes.

    The ratio maps of a build all get the same scale, whichever of them is asked for.
    """
    if kind == "ratio" and raster.stem in RATIO_MAPS:
        maps = [raster.parent / (name + raster.suffix) for name in ("mean", "lower95", "upper95")]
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
        case "ratio" | "spread" | "amount":
            return _graded(_deciles(values), values, kind)
        case "posterior":
            return ProbabilityTally().add(values).scale() if values.size else _EMPTY
    raise IsoscapeError(f"No style is called {kind!r}; choose from {', '.join(get_args(Kind))}.")


def _sample(path: Location) -> tuple[np.ndarray, bool]:
    """The valid values of the finest overview that is small enough, and whether that is all."""
    with whole(path), open_with_gdal(path) as raster:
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
    return _graded(np.concatenate([breaks, *outer]), values, "ratio")


def _deciles(values: np.ndarray) -> np.ndarray:
    if not values.size:
        return values
    breaks = np.unique(np.quantile(values, _DECILES))
    # Where one value fills most of the map, the deciles would leave the rest a single class.
    return breaks if len(breaks) > 4 else np.quantile(np.unique(values), _DECILES)


def _rounded(breaks: np.ndarray, digits: int) -> np.ndarray:
    """For each break, the roundest number near it."""
    breaks = np.unique(breaks)
    gaps = np.diff(breaks) if len(breaks) > 1 else np.abs(breaks) / 10
    below, above = np.append(gaps[0], gaps), np.append(gaps, gaps[-1])
    # Beside a wide gap, a break must not stray into the thin tail.
    below, above = np.minimum(below, 2 * above), np.minimum(above, 2 * below)
    lows, highs = breaks - _LEEWAY * below[: len(breaks)], breaks + _LEEWAY * above[: len(breaks)]
    spans = zip(breaks, lows, highs, strict=True)
    return np.array([_roundest(*span, digits) for span in spans])


def _roundest(value: float, low: float, high: float, digits: int) -> float:
    largest = math.floor(math.log10(max(abs(low), abs(high)) or 1))
    for power, factor in product(range(largest, largest - digits, -1), (10, 5, 2, 1)):
        step = factor * 10.0**power
        for count in sorted(
            (math.floor(value / step), math.ceil(value / step)),
            key=lambda it: abs(it * step - value),
        ):
            if low < count * step <= high:
                return float(f"{count * factor}e{power}")
    return float(f"{value:.{digits}g}")


def _graded(breaks: np.ndarray, values: np.ndarray, kind: Kind) -> Scale:
    """Classes with round limits, which are just what their labels say."""
    if not values.size:
        return _EMPTY
    low, high, digits = values.min(), values.max(), 7 if kind == "amount" else 5
    breaks = _rounded(breaks, digits)
    # Adding zero turns -0.0 into 0.0.
    if not (kept := (np.unique(breaks[(breaks >= low) & (breaks < high)]) + 0.0).tolist()):
        ends = dict.fromkeys(f"{it:.{digits}g}" for it in (low, high))
        return Scale((), _ramp(PALETTES[kind], 1), (" to ".join(ends),))
    decimals = max(len(np.format_float_positional(it).partition(".")[2]) for it in kept)
    is_plain = kind != "amount" and decimals <= _MOST_DECIMALS and abs(high) < 10**digits
    return classes_between(kept, kind, decimals, None if is_plain else ".7g")


def classes_between(
    breaks: Sequence[float], kind: Kind, decimals: int, spec: str | None = None
) -> Scale:
    """The colours and labels for some breaks, which are shown to `decimals` unless by `spec`."""
    texts = [format(value, spec or f".{decimals}f") for value in breaks]
    between = [f"{below} to {above}" for below, above in pairwise(texts)]
    labels = (f"≤ {texts[0]}", *between, f"> {texts[-1]}")
    return Scale(tuple(breaks), _ramp(PALETTES[kind], len(labels)), labels, decimals)


def _ramp(palette: str, count: int) -> tuple[str, ...]:
    # Pale ends would vanish against the page, and black would hide outlines.
    ends = (0.0, 1.0) if palette != PALETTES["spread"] else (0.06, 0.9)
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
