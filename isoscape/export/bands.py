"""What a raster holds, and how precisely."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from isoscape.runtime.compiling import compiled


@dataclass(frozen=True)
class Bands:
    """What a raster holds. `overviews` is "average" for amounts and "nearest" for classes."""

    descriptions: Sequence[str]
    dtype: str = "float32"
    nodata: float = np.nan
    overviews: str = "average"
    scale: float = 1.0
    offset: float = 0.0
    tags: Mapping[str, str] = field(default_factory=dict)
    step: float = 0.0
    """If it is not zero, a power of two that all values are multiples of, in overviews too."""
    threshold: float = 0.0
    """A multiple of `step` that no value is rounded across or down onto."""
    finest_overview: int = 2
    """How many times coarser than the raster its first overview is."""

    @property
    def bytes_per_cell(self) -> int:
        """Before compression."""
        return len(self.descriptions) * np.dtype(self.dtype).itemsize

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """The values as they are stored. Their order is kept."""
        if not self.step:
            return values.astype(self.dtype, copy=False)
        stored = np.empty(values.shape, self.dtype)
        _round(values.ravel(), self.step, self.threshold, stored.ravel())
        return stored

    def is_data(self, values: np.ndarray) -> np.ndarray:
        """Which cells have a value."""
        return values == values if np.isnan(self.nodata) else values != self.nodata


@compiled
def _round(values: np.ndarray, step: float, threshold: float, out: np.ndarray) -> None:
    per_step, least_above = 1 / step, threshold + step
    for cell in range(len(values)):
        nearest = np.rint(values[cell] * per_step) * step
        out[cell] = least_above if threshold < values[cell] < least_above else nearest
