"""What a build stores of the forest's distribution at each cell: `distribution.tif`."""

import numpy as np

from isoscape.export.cog import Bands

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
    )


def encode(quantiles: np.ndarray) -> np.ndarray:
    """The (band, cell) codes of the calibrated quantiles at `LEVELS`. NaN becomes `NODATA`."""
    codes = np.rint((quantiles - OFFSET) / STEP).clip(NODATA + 1, 2**16 - 1)
    return np.fmax(codes, NODATA, out=codes).astype(np.uint16)
