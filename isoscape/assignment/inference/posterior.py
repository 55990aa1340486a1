"""The posterior of a specimen's origin over a landscape, and the regions that it implies."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import numpy as np
from rasterio.windows import Window

from isoscape.assignment.inference import sums
from isoscape.assignment.inference.groups import likeness, pool, pooled_likelihood
from isoscape.assignment.inference.sums import (
    LOWEST,
    MASS,
    WEIGHT,
    Amounts,
    Search,
    held_from,
)
from isoscape.assignment.landscape.cells import (
    SAMPLED,
    CellSubset,
    Landscape,
    MappedChunk,
)
from isoscape.assignment.landscape.draws import draws
from isoscape.assignment.locality.distributions import SIGNIFICANCE
from isoscape.assignment.measurements.specimens import Site, Specimen
from isoscape.errors import IsoscapeError, option
from isoscape.grid import Grid
from isoscape.runtime.describing import describe
from isoscape.runtime.memory import SpillingList

if TYPE_CHECKING:
    import xarray as xr

By: TypeAlias = Literal["probability", "area"]
Blocks: TypeAlias = Iterator[tuple[Window, np.ndarray]]

MEMORY = 64 * 2**20
"""The bytes of a posterior that stay in memory: four million cells, or eight in float32."""
_MOST_UNSAMPLED = 200_000
"""On a map of more cells, a sample first tells between which densities a region's edge lies."""


@dataclass(frozen=True)
class Region:
    """The cells whose log density is at least `cut`. Cells that tie are all in or all out."""

    cut: float
    probability: float
    area_km2: float
    map_share: float
    """Its share of the mapped area, or of the cells where they count alike."""


class _Part(NamedTuple):
    logs: np.ndarray
    """Log likelihood plus log prior: the log density, up to a constant."""
    masses: np.ndarray
    """The probabilities, up to a factor for the chunk."""


class Posterior:
    """Where a specimen comes from, or where several that share one origin do.

    `fit_p` is the p-value of the measurements at the cell that fits them best, and `fit_km2` the
    area where they fit. Neither is normalised, so they show when no place fits. Nor does
    any, if several specimens are too unlike to share an origin.

    Parameters
    ----------
    landscape
        What `open_landscape` gives.
    specimens
        One `Specimen`, or several that share an origin. Several are assigned by their mean, so
        that the map's error at their one place counts once.
    independent
        Multiply the specimens' likelihoods instead, as assignR does. That map is too sharp.
    """

    def __init__(
        self,
        landscape: Landscape,
        specimens: Specimen | Sequence[Specimen],
        *,
        independent: bool = False,
    ) -> None:
        self.landscape = landscape
        self.specimens = (specimens,) if isinstance(specimens, Specimen) else tuple(specimens)
        if not self.specimens:
            raise IsoscapeError("A posterior needs at least one specimen.")
        self.pooled, self.count = pool(landscape, self.specimens)
        self._likelihood = landscape.likelihood
        self._factored = self.specimens
        if len(self.specimens) > 1 and not independent:
            self._likelihood = pooled_likelihood(landscape.likelihood, self.count)
            self._factored = (self.pooled,)
        self.polygon_fit_km2 = np.zeros(len(landscape.polygons))
        self._parts: SpillingList[_Part] = SpillingList(MEMORY, landscape.scratch)
        chunks = [self._add(chunk, cells) for chunk, cells in enumerate(landscape.chunks)]
        self._peaks, totals, best_p, fitting, veiled = np.array(chunks).T
        self.peak = self._peaks.max()
        heights = np.exp(np.maximum(self._peaks - self.peak, -1e4))
        self._total = heights @ totals
        self._factors = heights / self._total
        self._shares = self._factors * totals
        self._veiled = float(np.minimum(self._factors @ veiled, 1))
        self._draws: dict[int, list[np.ndarray]] = {}
        self.fit_p = float(best_p.max())
        self.fit_km2 = float(fitting.sum())
        self.likeness = likeness(landscape, self.specimens)
        if self.likeness.p < SIGNIFICANCE:
            self.fit_p, self.fit_km2 = min(self.fit_p, self.likeness.p), 0.0
            self.polygon_fit_km2[:] = 0

    def __repr__(self) -> str:
        names = ", ".join(specimen.id for specimen in self.specimens[:10])
        return describe(self, names, f"{self.fit_km2:,.0f} km2 fit")

    def _add(self, chunk: int, cells: MappedChunk) -> tuple[float, ...]:
        barred = None if cells.log_prior is None else cells.log_prior == -np.inf
        logs, fit, best_p = self._likelihood.fit(cells.layers, self._factored, SIGNIFICANCE, barred)
        if cells.log_prior is not None:
            # Not in place: a prior's logs can be too large for the digits of a float32.
            logs = logs + cells.log_prior
        if self.landscape.distance_prior:
            logs = logs + self._log_nearness(chunk, self.landscape.distance_prior)
        peak = max(float(logs.max()), LOWEST / 2)
        masses = sums.masses(logs, cells.weights, peak)
        self._parts.append(_Part(logs, masses), 2 * logs.nbytes)
        self.polygon_fit_km2 += [cells.areas[it][fit[it]].sum() for it in cells.members]
        veil = fit if cells.veiled is None else cells.veiled
        total, veiled, fit_km2 = sums.totals(masses, veil, cells.areas, fit)
        return peak, total, best_p, fit_km2, math.nan if cells.veiled is None else veiled

    def _log_nearness(self, chunk: int, half_km: float) -> np.ndarray:
        """Clark's 2Dt kernel, which on open land holds half of the origins within `half_km`."""
        check_placed(self.specimens)
        sites = Counter(it.site for it in self.specimens if it.site)
        logs = (
            count * np.log1p(np.square(self.landscape.distances(chunk, site) / half_km))
            for site, count in sites.items()
        )
        return -2 / len(self.specimens) * np.asarray(sum(logs))

    def probabilities(self) -> Iterator[tuple[MappedChunk, np.ndarray]]:
        """Each chunk with its cells' probabilities, which sum to 1 over the landscape."""
        for cells, part, factor in self._chunks():
            yield cells, part.masses * factor

    def draws(self, count: int) -> Iterator[tuple[MappedChunk, np.ndarray]]:
        """Each chunk with its cells that stand for some equal shares of the probability.

        Parameters
        ----------
        count
            How many shares. A cell is given once for each that it stands for.
        """
        return (
            it for it in zip(self.landscape.chunks, self._drawn(count), strict=True) if len(it[1])
        )

    def _drawn(self, count: int) -> list[np.ndarray]:
        if count not in self._draws:
            masses = zip((part.masses for part in self._parts), self._factors, strict=True)
            self._draws[count] = [*draws(masses, self._shares, count)]
        return self._draws[count]

    def veiled_probability(self) -> float:
        """The probability that lies where the map extrapolates; NaN if the map does not say."""
        return self._veiled

    def blocks(self, dtype: str = "float32") -> Blocks:
        """The probabilities as raster blocks.

        Parameters
        ----------
        dtype
            The type of the values.
        """
        for cells, values in self.probabilities():
            yield cells.window, cells.block(values, np.nan, dtype)

    def to_xarray(self) -> "xr.DataArray":
        """The whole map of probabilities, in memory and in float64."""
        return mosaic(self.landscape.grid, self.blocks("float64"), "probability")

    def region(self, level: float, by: By = "probability") -> Region:
        """The fewest, densest cells that hold `level` of the probability or of the mapped area.

        Parameters
        ----------
        level
            A share from 0 to 1.
        by
            "probability" or "area".
        """
        check_level(level, by)
        if level == 1:
            return self.region_from(LOWEST)
        kind, whole = (MASS, 1) if by == "probability" else (WEIGHT, self.landscape.weight)
        target = level * (1 - 1e-12) * whole
        search = Search(self._amounts, LOWEST, self.peak)
        if self.landscape.count > _MOST_UNSAMPLED:
            room = SpillingList[Amounts](MEMORY, self.landscape.scratch)
            search = search.narrowed(kind, target, *self._likely_cuts(level, by), room)
        return self._region(*search.cut(kind, target))

    def _likely_cuts(self, level: float, by: By) -> tuple[float, float]:
        drawn = self._drawn(SAMPLED) if by == "probability" else self.landscape.sampled
        logs = np.hstack([part.logs[at] for part, at in zip(self._parts, drawn, strict=True)])
        logs = np.hstack([LOWEST, np.sort(logs), self.peak])
        # In SDs of a random sample. An even one errs less, and a miss costs only time.
        margin = 2 + 1.75 * math.sqrt(level * (1 - level) * len(logs))
        ends = (1 - level) * len(logs) + np.array([-margin, margin])
        return tuple(logs.take(ends.astype(int), mode="clip").clip(LOWEST).tolist())

    def region_from(self, cut: float) -> Region:
        """The region of the cells whose log density is at least `cut`.

        Parameters
        ----------
        cut
            A log density.
        """
        return self._region(cut, held_from(self._amounts, cut))

    def _region(self, cut: float, held: np.ndarray) -> Region:
        probability, area, weight = held.tolist()
        return Region(cut, min(probability, 1.0), area, float(weight / self.landscape.weight))

    def inside(self, region: Region) -> Blocks:
        """A region as boolean raster blocks.

        Parameters
        ----------
        region
            What `region` gives.
        """
        for cells, part, _ in self._chunks():
            yield cells.window, cells.block(part.logs >= np.float64(region.cut), False, "bool")

    def log_density(self, cell: CellSubset) -> float:
        """The value that regions are cut from, for one cell.

        Parameters
        ----------
        cell
            What `Landscape.cell_at` gives.
        """
        return float(self._parts[cell.chunk].logs[cell.positions[0]])

    def log_densities_at(self, selections: Iterable[CellSubset]) -> np.ndarray:
        """That value for any cells.

        Parameters
        ----------
        selections
            Cells, as `Landscape.around` gives them.
        """
        return np.hstack([self._parts[chunk].logs[at] for chunk, at in selections], dtype=float)

    def information(self, log_density: float) -> float:
        """The bits by which a density exceeds that of a map on which all places are alike.

        Parameters
        ----------
        log_density
            A cell's log density.
        """
        return (log_density - self.peak - math.log(self._total / self.landscape.weight)) / math.log(
            2
        )

    def mode(self) -> Site:
        """The centre of the densest cell, or of the first of several."""
        chunk = int(self._peaks.argmax())
        position = np.array([self._parts[chunk].logs.argmax()])
        lon, lat = self.landscape.lonlat(self.landscape.chunks[chunk], position)
        return float(lon[0]), float(lat[0])

    def log_probability(self, selections: Iterable[CellSubset]) -> float:
        """The log of some cells' probability, which is finite however improbable they are.

        Parameters
        ----------
        selections
            Cells, as `Landscape.around` gives them.
        """
        total = -np.inf
        for chunk, positions in selections:
            logs = self._parts[chunk].logs[positions]
            total = np.logaddexp(
                total, self._log_sum(logs, self.landscape.chunks[chunk], positions)
            )
        return min(float(total), 0.0)

    def polygon_log_probabilities(self) -> np.ndarray:
        """The same for each of the landscape's named polygons."""
        totals = np.full(len(self.landscape.polygons), -np.inf)
        for cells, part, _ in self._chunks():
            found = [self._log_sum(part.logs[members], cells, members) for members in cells.members]
            totals = np.logaddexp(totals, found)
        return totals.clip(max=0)

    def best_p(self, selections: Iterable[CellSubset]) -> float:
        """The p-value of the measurements at the best fitting of some cells, whatever the prior.

        Parameters
        ----------
        selections
            Cells, as `Landscape.around` gives them.
        """
        best = 0.0
        for chunk, positions in selections:
            layers = [layer.take(positions) for layer in self.landscape.chunks[chunk].layers]
            best = max(best, self._likelihood.fit(layers, self._factored, SIGNIFICANCE).best_p)
        return best

    def _log_sum(self, logs: np.ndarray, cells: MappedChunk, positions: np.ndarray) -> float:
        if (peak := float(logs.max(initial=-np.inf))) == -np.inf:
            return -np.inf
        total = sums.masses(logs, cells.weights[positions], peak).sum(dtype=float)
        return peak - self.peak + math.log(total / self._total)

    def _chunks(self) -> Iterator[tuple[MappedChunk, _Part, float]]:
        return zip(self.landscape.chunks, self._parts, self._factors, strict=True)

    def _amounts(self) -> Iterator[Amounts]:
        for cells, part, factor in self._chunks():
            held = part.masses, cells.areas, cells.weights
            yield Amounts(part.logs, held, np.array([factor, 1, 1]))


def union(landscape: Landscape, specimens: Iterable[Specimen]) -> Blocks:
    """The probability that at least one of the specimens comes from each cell, in float64.

    Parameters
    ----------
    landscape
        What `open_landscape` gives.
    specimens
        The specimens, such as ``read_specimens(table).used``.

    Returns
    -------
    iterator
        Each window of the grid, with its probabilities.

    Examples
    --------
    >>> landscape = assignment.open_landscape("demo")
    >>> teeth = assignment.read_specimens("teeth.csv").used
    >>> window, block = next(iter(assignment.union(landscape, teeth)))
    """
    none: Iterable[np.ndarray] = (np.zeros(len(cells.index)) for cells in landscape.chunks)
    for specimen in specimens:
        earlier, none = none, SpillingList[np.ndarray](MEMORY, landscape.scratch)
        each = Posterior(landscape, specimen).probabilities()
        for logs, (_, probabilities) in zip(earlier, each, strict=True):
            with np.errstate(divide="ignore"):
                none.append(logs + np.log1p(-probabilities.clip(max=1)), logs.nbytes)
    for cells, logs in zip(landscape.chunks, none, strict=True):
        yield cells.window, cells.block(np.abs(np.expm1(logs)), np.nan, "float64")


def mosaic(grid: Grid, blocks: Blocks, name: str) -> "xr.DataArray":
    """Blocks as one georeferenced array, with NaN where there is none."""
    import rioxarray  # noqa: F401
    import xarray as xr

    values = np.full(grid.shape, np.nan)
    for window, block in blocks:
        values[window.toslices()] = block
    array = xr.DataArray(values, {"y": grid.y, "x": grid.x}, ("y", "x"), name)
    return array.rio.write_crs(grid.crs).rio.write_transform(grid.transform)


def check_placed(specimens: Iterable[Specimen]) -> None:
    """Stop unless each specimen has a find site for a prior to centre on."""
    if unplaced := [specimen.id for specimen in specimens if specimen.site is None]:
        raise IsoscapeError(
            f"{option('distance_prior')} needs a find site for every specimen, and "
            f"{unplaced[0]!r} has none; give its lon and lat."
        )


def check_level(level: float, by: str) -> None:
    """Stop unless a region can be cut in this way."""
    if by not in ("probability", "area"):
        raise IsoscapeError(f"A region is cut by 'probability' or by 'area', not by {by!r}.")
    if not 0 < level <= 1:
        raise IsoscapeError(
            f"A region's share of the {by} is above 0 and at most 1, such as 0.9; got {level:g}."
        )
