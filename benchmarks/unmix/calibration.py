"""Simulation-based calibration of the unmixing samplers (Talts et al. 2018).

Shares and targets are simulated from each model's own prior, in the tracers' units and with every
source value drawn, by code that shares nothing with the samplers. If a sampler is right, the rank
of the truth among its draws is uniform.

    python -m benchmarks.unmix.calibration [--replicates 200] [MODEL ...]
    python -m benchmarks.unmix.calibration --effects default mixsiar-process-residual
"""

import argparse
import sys
import time

from tests.unmix.calibration_by_simulation import (
    MODELS,
    calibrate,
)
from tests.unmix.calibration_of_effects import EFFECTS, calibrate_effects

LEVEL = 0.01  # the chance that right samplers fail, over all the tests of a run


def with_effects(names, replicates):
    """Rank three log-ratios of the groups' shares, and every SD."""
    limit, passed = LEVEL / (5 * len(EFFECTS) * len(names)), True
    print(f"p-values of uniform ranks over {replicates} replicates; limit {limit:.1e}")
    for name in names:
        for effects in EFFECTS:
            values = calibrate_effects(
                name, effects, replicates, thin=20 if name == "default" else 3
            )
            passed &= values.min() > limit
            print(f"{name:26}{effects:18}", *(f"{value:7.4f}" for value in values), flush=True)
    print("Passed." if passed else "FAILED.")
    sys.exit(not passed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--effects", action="store_true", help="Calibrate the effects instead.")
    options = parser.parse_args()
    if options.effects:
        with_effects(options.models, options.replicates)
    limit, passed = LEVEL / (4 * len(options.models)), True
    print(f"p-values of uniform ranks over {options.replicates} replicates; limit {limit:.1e}")
    print(f"{'model':30}{'first':>8}{'last':>8}{'average':>8}{'misfit':>8}{'CPU s':>8}")
    for name in options.models:
        start = time.process_time()
        values = calibrate(name, options.replicates, seed=options.seed)
        passed &= values.min() > limit
        cells = "".join(f"{value:8.4f}" for value in values)
        print(f"{name:30}{cells}{time.process_time() - start:8.1f}", flush=True)
    wrong = calibrate("mixsiar", 50, simulated_by=MODELS["mixsiar-process-residual"])
    print(f"Control, with data from another model: smallest p-value {wrong.min():.1e}")
    print("Passed." if passed else "FAILED.")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
