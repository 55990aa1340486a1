"""What a build stores of the forest's distribution at each cell: `distribution.tif`."""

import numpy as np

from isoscape.export.bands import Bands
from isoscape.runtime.compiling import compiled

FILE_NAME = "distribution.tif"
FORMAT = "1"
FORMAT_TAG = "ISOSCAPE_DISTRIBUTION_FORMAT"

LEVELS: tuple[float, ...] = tuple((2 * part + 1) / 14 for part in range(7))
"""The middles of seven equally probable parts. More parts predict held-out sites no better."""

OFFSET, STEP, NODATA = 0.5, 1e-5, 0
"""A ratio is OFFSET + STEP x its code, which spans 0.5 to 1.155 in 16 bits."""


def bands() -> Bands:
    """The layout of the file, which is the same for every forest."""
    return Bands(
        [f"87Sr/86Sr, {level:.1%} quantile" for level in LEVELS],
        dtype="uint16",
        nodata=NODATA,
        overviews="nearest",
        scale=STEP,
        offset=OFFSET,
        tags={FORMAT_TAG: FORMAT, "LEVELS": ",".join(map(repr, LEVELS))},
        # Assignment reads no overview, and the two finest would be a tenth of a build's size.
        finest_overview=8,
    )


def encode(quantiles: np.ndarray) -> np.ndarray:
    """The (band, cell) codes of the calibrated quantiles at `LEVELS`. NaN becomes `NODATA`."""
    return _codes(np.asarray(quantiles, float).ravel()).reshape(quantiles.shape)


@compiled
def _codes(ratios: np.ndarray) -> np.ndarray:
    codes = np.empty(len(ratios), np.uint16)
    for cell in range(len(ratios)):
        code = min(max(np.rint((ratios[cell] - OFFSET) / STEP), NODATA + 1.0), 2.0**16 - 1)
        codes[cell] = np.int32(NODATA if np.isnan(ratios[cell]) else code)
    return codes
