"""On a first run, a second process compiles the slowest kernels while the inputs are read."""

import gc
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from isoscape.forest import kernel
from isoscape.runtime.kernels.compiling import awaits_cache
from isoscape.runtime.parallel import count_cores


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """The two share only numba's cache, so nothing is lost if the second fails or comes late."""
    with ExitStack() as stack:
        if count_cores(None) > 1 and awaits_cache(kernel.predict_blocks):
            with suppress(OSError):
                command, nowhere = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
                process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
                stack.callback(stack.enter_context(process).kill)
        yield


def rehearse() -> None:
    """Call the slowest kernels to compile, in the order in which a build needs them."""
    from isoscape.evaluation.nearest import SitePoints, mean_distance, nearest_squared
    from isoscape.export.cog.tiles import Bands, encode_tile
    from isoscape.forest.calibration import KNOTS, Calibration
    from isoscape.forest.fitting import ForestSettings, stand_in_trees
    from isoscape.nearest import nearest_site_km

    values, ratios = np.eye(8, dtype=np.float32), np.arange(8.0)
    raw = kernel.predict(stand_in_trees(values, ratios, ForestSettings(1))[0], values, KNOTS)
    factors = (1.0,) * (len(KNOTS) // 2)
    Calibration(0.0, 8.0, 0.0, 1.0, 0.0, 0.0, factors).apply(raw[1:], ratios)
    mean_distance(points := SitePoints(values, values, values))
    nearest_squared(points, [points])
    nearest_site_km(values[:3], values[:3])
    for numbers in (raw[1:9], values):
        encode_tile(Bands([""], step=1.0).rounded(numbers)[..., None], 8, np.nan)


if __name__ == "__main__":
    gc.disable()
    rehearse()
