"""The mapped cells of each window, from the maps, the prior, the mask and the polygons."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from isoscape.assignment.areas import cell_areas
from isoscape.assignment.assumptions import Assumptions
from isoscape.assignment.landscape import MappedChunk
from isoscape.assignment.polygons import read_named, read_outline
from isoscape.assignment.rasters import (
    Band,
    Isotope,
    Opener,
    build_folder,
    read_window,
)
from isoscape.assignment.specimens import STRONTIUM
from isoscape.assignment.tails import ENDS
from isoscape.errors import IsoscapeError
from isoscape.export.distribution import NODATA, encode
from isoscape.grid import Grid
from isoscape.runtime.progress import Progress
from isoscape.stack.polygons import Polygons
from isoscape.tables import LAYERS

MASKED = "lie outside the mask"

_MAPPED_RATIOS = (0.6, 2.0)
_VEIL = "applicability.tif"


@dataclass(frozen=True, eq=False)
class ChunkReader:
    """The open inputs of a landscape, all read on the first isotope's grid."""

    grid: Grid
    distribution: Any
    normals: Mapping[str, tuple[Band, Band]]
    prior: Band | None
    mask: Band | Polygons | None
    polygons: Mapping[str, Polygons]
    area_weights: bool
    veil: Band | None
    means: Band | None
    ends: Sequence[Band]
    stored: Sequence[Path]
    """The files of a build that are read."""
    lost: Counter[str] = field(default_factory=Counter)
    """The number of mapped cells that were left out, by reason."""

    @classmethod
    def open(
        cls, opener: Opener, first: Isotope, given: Assumptions, with_means: bool
    ) -> "ChunkReader":
        """Open every input. A build's means are read only `with_means`."""
        stored = opener.distribution(first, given.likelihood)
        isotopes = [first, *given.isotopes][stored is not None :]
        normals = {it.name: opener.mean_and_sd(it, is_first=it is first) for it in isotopes}
        grid = normals[first.name][0].grid if stored is None else Grid.of(stored)
        prior = None if given.prior is None else opener.weights(given.prior, "a prior")
        named = (
            {} if given.polygons is None else read_named(given.polygons, grid, given.polygon_name)
        )
        mask = _open_mask(opener, given.mask, grid)
        folder, veil, means = build_folder(first.mean), None, None
        if folder and (folder / _VEIL).exists():
            veil = opener.band(folder / _VEIL, "a build's applicability")
        if folder and with_means and stored is not None:
            means = opener.band(folder / "mean.tif", "a build's mean")
        ends = []
        if folder and stored is not None and all((folder / name).exists() for name in ENDS):
            ends = [opener.band(folder / name, "a build's quantile") for name in ENDS]
        files = [band.path for band in (veil, means, *ends) if band]
        files += [] if stored is None else [Path(stored.name)]
        return cls(
            grid, stored, normals, prior, mask, named, given.area_weights, veil, means, ends, files
        )

    def chunks(self, windows: Sequence[Window], progress: Progress) -> Iterator[MappedChunk]:
        """The windows that hold any mapped cell."""
        for done, window in enumerate(windows, start=1):
            if cells := self._cells(window):
                yield cells
            progress("Reading the maps", done, len(windows))

    def _cells(self, window: Window) -> MappedChunk | None:
        index, first = self._first_layer(window)
        if len(index) and self.mask is not None:
            inside = self._in_mask(self.mask, window, index)
            self.lost[MASKED] += int((~inside).sum())
            index, first = index[inside], first.compress(inside, 1)
        if not len(index):
            return None
        layers, areas = [first], cell_areas(self.grid, window, index)
        gaps = {"lie outside the world's outline": ~(areas > 0)}
        for position, (name, bands) in enumerate(self.normals.items()):
            if position or self.distribution is not None:
                layers.append(
                    np.array([it.at(self.grid, window, index, smooth=True) for it in bands])
                )
            gaps |= _gaps(name, bands, *layers[-1])
        if (prior := self._log_prior(window, index)) is not None:
            gaps["have no value in the prior"] = np.isnan(prior)
        if not (kept := self._without(gaps)).any():
            return None
        index, areas = index[kept].astype(np.uint32), areas[kept]
        return MappedChunk(
            window,
            index,
            areas,
            areas if self.area_weights else np.ones(len(index)),
            tuple(layer.compress(kept, 1) for layer in layers),
            None if prior is None else prior[kept],
            tuple(_members(polygons, window, index) for polygons in self.polygons.values()),
            self.veil.at(self.grid, window, index, smooth=False) > 1 if self.veil else None,
            self.means.read(window)[index] if self.means else None,
        )

    def _first_layer(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        if self.distribution is None:
            mean, sd = next(iter(self.normals.values()))
            index = np.flatnonzero(~np.isnan(means := mean.read(window)))
            return index, np.array([means[index], sd.read(window)[index] if len(index) else []])
        codes = read_window(self.distribution, None, window, masked=False)
        index = np.flatnonzero(codes[0] != NODATA)
        ends = [encode(band.read(window)[index]) for band in self.ends if len(index)]
        return index, np.vstack([codes.reshape(len(codes), -1).take(index, 1), *ends])

    def _in_mask(self, mask: Band | Polygons, window: Window, index: np.ndarray) -> np.ndarray:
        if isinstance(mask, Band):
            return mask.at(self.grid, window, index, smooth=False) > 0
        return mask.read(window).ravel()[index] > 0

    def _log_prior(self, window: Window, index: np.ndarray) -> np.ndarray | None:
        if self.prior is None:
            return None
        values = self.prior.density_at(self.grid, window, index)
        if (values < 0).any():
            raise IsoscapeError(
                f"{self.prior.path} holds {values[values < 0][0]:g}, and a prior cannot be "
                "negative; if that means no data, declare it as the file's nodata value."
            )
        with np.errstate(divide="ignore"):
            return np.log(values)

    def _without(self, gaps: Mapping[str, np.ndarray]) -> np.ndarray:
        kept = np.True_
        for reason, gap in gaps.items():
            self.lost[reason] += int((gap & kept).sum())
            kept = kept & ~gap
        return np.asarray(kept)


def _open_mask(opener: Opener, source: Any, grid: Grid) -> Band | Polygons | None:
    if source is None:
        return None
    is_layer = not hasattr(source, "dims") and (
        isinstance(source, pd.DataFrame) or Path(source).suffix.lower() in LAYERS
    )
    return read_outline(source, grid) if is_layer else opener.weights(source, "a mask")


def _gaps(
    name: str, bands: tuple[Band, Band], means: np.ndarray, sds: np.ndarray
) -> dict[str, np.ndarray]:
    mean_file, sd_file = (band.path.name for band in bands)
    low, high = _MAPPED_RATIOS if name == STRONTIUM else (-np.inf, np.inf)
    return {
        f"have no {name} in {mean_file}": np.isnan(means),
        f"have a mean in {mean_file} that cannot be 87Sr/86Sr": (means < low) | (means > high),
        f"have no SD, or a negative one, in {sd_file}": ~(sds >= 0),
        f"have an SD in {sd_file} as large as a ratio": (sds >= low) & (name == STRONTIUM),
    }


def _members(polygons: Polygons, window: Window, index: np.ndarray) -> np.ndarray:
    if not len(polygons.near(window)):
        return np.empty(0, np.uint32)
    return np.flatnonzero(polygons.read(window).ravel()[index] > 0).astype(np.uint32)
