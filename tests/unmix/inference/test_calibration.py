"""A small, seeded run of benchmarks/unmix/calibration.py, over each path through the samplers."""

import pytest

from tests.unmix.calibration_by_simulation import MODELS, calibrate

NAMES = ["default", "mixsiar", "mixsiar-separate", "M1", "M7", "M9", "M11", "M12"]


@pytest.mark.parametrize("name", NAMES)
def test_the_truth_has_a_uniform_rank(name):
    assert calibrate(name, replicates=40, thin=2).min() > 0.01 / (4 * len(NAMES))


def test_calibration_notices_a_wrong_model():
    values = calibrate("mixsiar", 100, thin=1, simulated_by=MODELS["mixsiar-process-residual"])
    assert values.min() < 1e-6
