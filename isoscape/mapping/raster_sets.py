"""What a build makes of each cell, and what `isoscape stack` does."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from isoscape.distribution.cells import NODATA, STORED_LEVELS, coding_of, encode
from isoscape.distribution.maps import APPLICABILITY, LEVELS, UNSEEN_CLASS, described, maps_of
from isoscape.errors import IsoscapeError
from isoscape.evaluation.applicability import Applicability
from isoscape.export.cog.pyramid import TILE
from isoscape.export.cog.tiles import Bands
from isoscape.forest.model import Forest
from isoscape.formats import layout
from isoscape.grid import Grid
from isoscape.isotopes import Quantity
from isoscape.mapping.chunked_writing import Batch, OutputRaster
from isoscape.runtime.files import file_stems
from isoscape.runtime.parallel import DEFAULT_CHUNK
from isoscape.stack.model import Stack
from isoscape.stack.warp.cells import Cells

_ALL_LEVELS = (*LEVELS, *STORED_LEVELS)
_GAP = "gap in "
_CELLS_AT_ONCE = 2**16
"""A whole chunk's working arrays outgrow the processor's cache, which costs a tenth more time."""

_VEIL = Bands([*APPLICABILITY.values()], step=2.0**-10, threshold=1.0)


@dataclass(frozen=True)
class Isoscape:
    """See `chunked_writing.RasterSet`."""

    forest: Forest
    applicability: Applicability
    masked: ClassVar[bool] = True

    @property
    def rasters(self) -> dict[str, OutputRaster]:
        quantity = self.forest.quantity
        texts, step = described(quantity), quantity.precision
        unseen = Bands([*UNSEEN_CLASS.values()], "uint8", 255, "nearest")
        both = Bands([texts["mean"], texts["sd"]], step=step)
        rasters = {
            **{name: OutputRaster(Bands([it], step=step), (name,)) for name, it in texts.items()},
            layout.MEAN_AND_SD: OutputRaster(both, ("mean", "sd")),
            "applicability": OutputRaster(_VEIL, ("applicability",)),
            "unseen_class": OutputRaster(unseen, ("unseen",), only_if="unseen"),
            layout.DISTRIBUTION: OutputRaster(distribution_bands(quantity), ("distribution",)),
        }
        return {layout.raster_file(name): raster for name, raster in rasters.items()}

    @staticmethod
    def disk_bytes(grid: Grid, mapped_km2: float, chunk: int = DEFAULT_CHUNK) -> float:
        """What the chunk files and the COGs take together, with room to spare."""
        cells = min(mapped_km2 / grid.cell_km**2, math.prod(grid.shape))
        return (105 if chunk % TILE else 70) * cells + 0.5 * math.prod(grid.shape) + 2**25

    def compute(self, stack: Stack, cells: Cells) -> Batch:
        kept, columns, counts = complete_columns(stack, cells, self.forest)
        km = self.forest.distances({"lon": cells.lon[kept], "lat": cells.lat[kept]})
        starts = range(0, len(km) or 1, _CELLS_AT_ONCE)
        parts = [self._arrays(columns, km, slice(it, it + _CELLS_AT_ONCE)) for it in starts]
        arrays = {name: np.concatenate([part[name] for part in parts], -1) for name in parts[0]}
        flags = {
            "extrapolating": arrays["applicability"] > 1,
            "dissimilar": arrays.pop("dissimilar"),
            "unseen": arrays["unseen"],
        }
        counts |= {name: int(np.count_nonzero(flag)) for name, flag in flags.items()}
        return Batch(kept, arrays, counts)

    def _arrays(
        self, columns: dict[str, np.ndarray], km: np.ndarray, part: slice
    ) -> dict[str, np.ndarray]:
        columns, km = {name: values[part] for name, values in columns.items()}, km[part]
        mean, quantiles = self.forest.distribution(columns, _ALL_LEVELS, km)
        unlike = self.applicability.index(columns)
        return {
            **stored_maps(mean, quantiles[: len(LEVELS)], self.forest.quantity),
            "applicability": _VEIL.rounded(self.applicability.veil(unlike, km)),
            "dissimilar": unlike > 1,
            "unseen": self.forest.unseen(columns),
            "distribution": encode(quantiles[len(LEVELS) :], self.forest.quantity),
        }


def distribution_bands(quantity: Quantity) -> Bands:
    """The layout of a build's stored quantiles."""
    return Bands(
        [f"{quantity.label}, {level:.1%} quantile" for level in STORED_LEVELS],
        dtype="uint16",
        nodata=NODATA,
        overviews="nearest",
        scale=coding_of(quantity).step,
        offset=coding_of(quantity).offset,
        tags={
            layout.DISTRIBUTION_TAG: layout.DISTRIBUTION_FORMAT,
            "LEVELS": ",".join(map(repr, STORED_LEVELS)),
        },
        # Assignment reads no overview, and the two finest would be a tenth of a build's size.
        finest_overview=8,
    )


def stored_maps(
    mean: np.ndarray, quantiles: np.ndarray, quantity: Quantity
) -> dict[str, np.ndarray]:
    """`maps_of`, rounded so that the width is still exactly that of the interval."""
    rounded = Bands([quantity.label], step=quantity.precision).rounded
    maps = {name: rounded(it) for name, it in maps_of(mean, quantiles).items()}
    np.subtract(maps["upper95"], maps["lower95"], out=maps["width95"])
    return maps


def complete_columns(
    stack: Stack, cells: Cells, forest: Forest
) -> tuple[np.ndarray | slice, dict[str, np.ndarray], dict[str, int]]:
    """The cells that have all the forest's covariates, their values, and counts of the others."""
    columns = stack.values(cells, forest.covariates)
    gaps = {name: gap for name, values in columns.items() if (gap := np.isnan(values)).any()}
    counts = {"mask": len(cells), **{_GAP + name: int(gap.sum()) for name, gap in gaps.items()}}
    kept = ~np.any(list(gaps.values()), axis=0) if gaps else slice(None)
    return kept, {name: values[kept] for name, values in columns.items()}, counts


def map_metrics(counts: dict[str, int]) -> dict[str, object]:
    """The `map` part of metrics.json, from the counts of all chunks."""
    gaps = {name.removeprefix(_GAP): n for name, n in counts.items() if name.startswith(_GAP)}
    if not counts["cells"]:
        cause = f"has a value for {max(gaps, key=gaps.__getitem__)}" if gaps else "has its centre"
        raise IsoscapeError(f"There is nothing to map: no cell {cause} within the mask.")
    return {
        "cells": counts["cells"],
        "mask_cells": counts["mask"],
        "extrapolating_share": counts["extrapolating"] / counts["cells"],
        "dissimilar_share": counts["dissimilar"] / counts["cells"],
        "unseen_class_cells": counts["unseen"],
        "cells_without": dict(sorted(gaps.items(), key=lambda item: (-item[1], item[0]))),
    }


@dataclass(frozen=True)
class Covariates:
    """See `chunked_writing.RasterSet`."""

    names: tuple[str, ...]
    categorical: tuple[str, ...]
    wide: tuple[str, ...] = ()
    """The layers whose codes float32 would round."""
    masked: ClassVar[bool] = False

    @property
    def rasters(self) -> dict[str, OutputRaster]:
        stems = zip(file_stems(self.names), self.names, strict=True)
        return {f"{stem}.tif": OutputRaster(self._bands(name), (name,)) for stem, name in stems}

    def compute(self, stack: Stack, cells: Cells) -> Batch:
        values = stack.values(cells, self.names)
        counts = {_GAP + name: int(np.isnan(it).sum()) for name, it in values.items()}
        return Batch(slice(None), values, counts)

    def check_any_value(self, counts: Counter[str]) -> None:
        """Stop at a layer that has a gap in every cell."""
        for name in self.names:
            if counts[_GAP + name] == counts["cells"]:
                raise IsoscapeError(
                    f"The layer {name} has no value anywhere in the region; check its extent, crs "
                    "and nodata, or take it out of the recipe."
                )

    def disk_bytes(self, grid: Grid, chunk: int) -> float:
        """As `Isoscape.disk_bytes`."""
        return (13 if chunk % TILE else 9) * len(self.names) * math.prod(grid.shape)

    def _bands(self, name: str) -> Bands:
        dtype = "float64" if name in self.wide else "float32"
        return Bands([name], dtype, overviews="nearest" if name in self.categorical else "average")
