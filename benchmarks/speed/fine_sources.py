"""Simulated rasters with the grids, types and roughness of fine covariates."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

from isoscape.grid import Grid

HOMOLOSINE = "+proj=igh +datum=WGS84"
PERIOD = 2048
"""The fields repeat after so many pixels, far more than a file's compression looks back."""


@cache
def fractal(exponent: float) -> np.ndarray:
    """A periodic field of unit variance whose power falls as frequency ** -exponent."""
    frequency = np.hypot(np.fft.fftfreq(PERIOD)[:, None], np.fft.rfftfreq(PERIOD))
    frequency[0, 0] = np.inf
    noise = np.random.default_rng(0).normal(size=(PERIOD, PERIOD))
    field = np.fft.irfft2(np.fft.rfft2(noise) * frequency ** (-exponent / 2))
    return (field / field.std()).astype(np.float32)


def detail(window, exponent: float, seed: int) -> np.ndarray:
    """A window of the field, shifted by the seed."""
    down, across = np.random.default_rng(seed).integers(PERIOD, size=2)
    rows, columns = (np.arange(*span) for span in window.toranges())
    return fractal(exponent)[(rows + down) % PERIOD].take((columns + across) % PERIOD, axis=1)


def towns_and_lakes(window) -> np.ndarray:
    """Ragged gaps in about 3% of the pixels, as SoilGrids has."""
    return detail(window, 2.2, seed=99) > 1.9


def land_cover(window) -> np.ndarray:
    """Twelve classes in speckled patches."""
    return np.clip(detail(window, 2.2, seed=98) * 1.5 + 6, 0, 11).astype(np.uint8) * 10 + 10


def write(path: Path, grid: Grid, pixels: Callable, dtype: str, nodata, tiled=True) -> Path:
    """Write what `pixels` gives for each window, unless the file is there."""
    if path.exists():
        return path
    height, width = grid.shape
    profile = {"height": height, "width": width, "crs": grid.crs, "transform": grid.transform}
    profile |= {"dtype": dtype, "nodata": nodata, "tiled": tiled, "compress": "deflate"}
    partial = path.with_suffix(".part")
    with rasterio.open(partial, "w", "GTiff", count=1, zlevel=1, **profile) as raster:
        for top in range(0, height, 256):
            window = Window(0, top, width, min(256, height - top))
            raster.write(pixels(window).astype(dtype), 1, window=window)
    return partial.rename(path)
