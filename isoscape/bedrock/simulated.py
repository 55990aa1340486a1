"""The strontium of the demo's simulated landscape: its rocks, and how they mix with the air's."""

from typing import NamedTuple

import numpy as np

_SEA_SPRAY, _LOESS = 0.70917, 0.7135


class SimulatedUnit(NamedTuple):
    """Ages are in Ma. `weathering` is how much strontium it gives, relative to sand and clay."""

    lithology: str
    min_age: float
    max_age: float
    ratio: float
    weathering: float


# From the core of the massif outwards, then the cover.
UNITS = (
    SimulatedUnit("granite", 300, 330, 0.7205, 0.8),
    SimulatedUnit("mica schist and gneiss", 480, 560, 0.7170, 0.9),
    SimulatedUnit("shale with minor sandstone", 360, 410, 0.7138, 1.2),
    SimulatedUnit("red sandstone", 237, 252, 0.7112, 0.7),
    SimulatedUnit("limestone and marl", 145, 175, 0.7078, 5.0),
    SimulatedUnit("chalk", 66, 100, 0.7075, 6.0),
    SimulatedUnit("sand and clay", 23, 56, 0.7099, 1.0),
    SimulatedUnit("basalt", 2, 8, 0.7040, 3.0),
    SimulatedUnit("alluvium", 0, 0.0117, 0.7118, 2.0),
)


def bioavailable(
    unit: np.ndarray, noise: np.ndarray, rain_mm: np.ndarray, sea_salt: np.ndarray, dust: np.ndarray
) -> np.ndarray:
    """The true ratio of each cell, from its position in `UNITS` and its share of each source."""
    rock, weathering = np.array([(one.ratio, one.weathering) for one in UNITS]).T[:, unit]
    # No covariate shows this variation, which is widest in radiogenic rocks.
    rock += 0.08 * np.abs(rock - 0.7065) * noise
    fluxes = [weathering * rain_mm / 900, 0.08 * sea_salt, 0.2 * dust]
    return (fluxes[0] * rock + fluxes[1] * _SEA_SPRAY + fluxes[2] * _LOESS) / sum(fluxes)


def scatter(truth: float) -> float:
    """The SD of plants from a place with that true ratio."""
    return 0.0002 + 0.06 * abs(truth - 0.708)
