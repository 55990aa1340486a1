"""How often a steady animal is said to have moved, and how often a real move is found; simulated.

    python -m benchmarks.origins.series [--seed N]

It ends by timing the real mammoth's tusk, with a map for each of its stays.

The noise is autoregressive, with a season's wobble of 0.0001 either way. A move of 0.001 falls
anywhere in the middle half, and is blurred over a tenth of the series, as enamel blurs it. The
method was tuned with seed 0 at the ratio 0.709; the other ratios had no part in that.
"""

import argparse
import tempfile
from itertools import product

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.processes import SHARED, run
from isoscape.assignment.locality.series import split
from isoscape.isotopes import STRONTIUM

ANIMALS, SHIFT, SEASON = 400, 0.001, 0.0001
KINDS = {
    "drilled, 8 samples": (8, 0.0001, 0.5),
    "noisy, 7 samples": (7, 0.0003, 0.0),
    "drilled, 15": (15, 0.0001, 0.7),
    "drilled, 30": (30, 0.00015, 0.7),
    "laser, 60": (60, 0.0002, 0.6),
    "laser, 200": (200, 0.0003, 0.5),
    "laser, 200, smoothed": (200, 0.0002, 0.9),
    "noisy laser, 100": (100, 0.0005, 0.3),
    "wandering, 40": (40, 0.0003, 0.8),
}
"""The number of samples, the noise's SD, and the correlation of neighbours."""


def steady(count: int, sd: float, alike: float, random: np.random.Generator) -> np.ndarray:
    noise = lfilter([np.sqrt(1 - alike**2)], [1, -alike], random.normal(0, sd, count + 100))[100:]
    return noise + SEASON * np.sin(np.linspace(0, 3 * np.pi, count) + random.uniform(0, 2 * np.pi))


def move(count: int, random: np.random.Generator) -> np.ndarray:
    along = np.linspace(0, 1, count) - random.uniform(0.25, 0.75)
    return random.choice([-SHIFT, SHIFT]) * (along / 0.1 + 0.5).clip(0, 1)


def shares(kind: str, ratio: float, random: np.random.Generator) -> dict[str, float]:
    count, errors = KINDS[kind][0], np.full(KINDS[kind][0], 0.00002 * ("drilled" in kind))

    def stays(moved: bool) -> np.ndarray:
        animals = (
            steady(*KINDS[kind], random) + moved * move(count, random) for _ in range(ANIMALS)
        )
        return np.array([len(split(ratio + it, errors, STRONTIUM).edges) - 1 for it in animals])

    stayed, moved = stays(False), stays(True)
    return {"false": np.mean(stayed > 1), "found": np.mean(moved > 1), "two": np.mean(moved == 2)}


def main(seed: int, ratios: list[float]) -> None:
    random = np.random.default_rng(seed)
    found = {(kind, it): shares(kind, it, random) for kind, it in product(KINDS, ratios)}
    table = pd.DataFrame.from_dict(found, orient="index")
    table.columns = ["steady, said to move", "moves found", "as two stays"]
    print(table.to_string(float_format="{:.1%}".format))
    with tempfile.TemporaryDirectory() as folder:
        tusk = "rf_AK.tif", "isotope_data.csv", "--sd", "srsd.tif", "--order", "d"
        seconds = run(SHARED / "data/isoscapes", "assign", *tusk, "-o", folder)
    print(f"The tusk, with its maps: {seconds:.1f} CPU seconds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--ratios", type=float, nargs="+", default=[0.707, 0.7105, 0.714])
    main(**vars(parser.parse_args()))
