from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtri

from isoscape import sphere
from isoscape.forest.calibration import KNOTS, MEDIAN, Calibration
from isoscape.isotopes import STRONTIUM
from isoscape.nearest import directions, nearest_site_km

LEVELS = [0.005, 0.025, 0.16, 0.33, 0.5, 0.72, 0.84, 0.975, 0.995]


def claimed(levels, sds, median=0.7085):
    """The quantiles of a forest that believes in these SDs, and has a finite range."""
    return median + ndtri(np.clip(levels, 0.002, 0.998))[:, None] * sds


def fitted(sds, seen, km=0.0, median=0.7085):
    unfitted = Calibration.of(STRONTIUM, seen)
    misses = unfitted.misses(claimed(KNOTS, sds, median), seen, np.full(len(sds), km))
    return unfitted.fit(misses, len(sds))


def calibrated(calibration, levels, sds, km=0.0, median=0.7085):
    raw = claimed(calibration.raw_levels(levels), sds, median)
    return calibration.widen(raw, levels, np.full(len(sds), km))


@pytest.mark.parametrize("truth_over_claim", [0.4, 1, 1.5])
def test_but_for_the_surveys_term_any_level_holds_on_new_sites(truth_over_claim):
    random = np.random.default_rng(0)
    sds = random.uniform(0.0001, 0.0004, 20_000)
    seen, new = 0.7085 + truth_over_claim * sds * random.standard_t(5, (2, len(sds)))
    calibration = replace(fitted(sds, seen, 30), survey_sd=0.0, low_sd=0.0)
    below, levels = (new <= calibrated(calibration, LEVELS, sds, 30)).mean(axis=1), np.array(LEVELS)
    assert np.all(np.abs(below - levels) < 0.03 * np.sqrt(levels * (1 - levels)))


@pytest.mark.parametrize(("median", "km"), [(0.704, 0), (0.709, 80), (0.72, 900), (0.711, np.nan)])
def test_the_kernel_follows_the_manuals_formulas(median, km):
    sds, calibration = (
        np.geomspace(1e-5, 0.002, 700),
        Calibration(0.702, 1, 0.7085, 0.002, 0.27, 0.7, (0.2,) * 16),
    )
    levels = np.array([0.025, 0.158655253931457, 0.5, 0.841344746068543, 0.9])
    z, n = np.arcsinh((claimed(levels, sds, median) - 0.7085) / 0.002), ndtri(levels)[:, None]
    half = 0.2 * (abs(z - z[2]) + 0.25 * abs(n)) * (np.fmin(km, 500) + 20) ** 0.125
    most = np.maximum(half[1] + half[3], 0.05)
    variance = np.minimum(0.27, most) ** 2 + (n < 0) * np.minimum(0.7 * z[2].clip(0, 1), most) ** 2
    expected = 0.7085 + 0.002 * np.sinh(z[2] + np.sign(n) * np.sqrt(half**2 + n**2 * variance))
    found = calibrated(calibration, levels.tolist(), sds, km, median)
    np.testing.assert_allclose(found, expected.clip(0.702), rtol=0, atol=1e-8)


def test_uniform_ground_keeps_a_sharp_interval():
    sds = np.full(500, 5e-5)
    calibration = fitted(sds, np.random.default_rng(0).normal(0.7078, sds), median=0.7078)
    lower, upper = calibrated(calibration, [0.025, 0.975], sds, median=0.7078)
    assert 2 * 1.96 * 5e-5 < (upper - lower).mean() < 0.0006


@given(st.integers(0, 999), st.integers(2, 200), st.sampled_from([0, 1e-4, 1e-2]))
def test_quantiles_never_cross_nor_depend_on_what_else_is_asked(seed, count, noise):
    random = np.random.default_rng(seed)
    sds = random.choice([0, 0.001], count)
    calibration = fitted(sds, 0.7085 + noise * random.normal(1, 1, count))
    levels = np.linspace(0, 1, 201).tolist()
    quantiles = calibrated(calibration, levels, sds)
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles, axis=0) > -1e-15).all()
    np.testing.assert_array_equal(calibrated(calibration, levels[5:6], sds[1:]), quantiles[5:6, 1:])
    assert (calibration.apply(claimed(KNOTS, sds), np.zeros(count))[MEDIAN] == 0.7085).all()
    assert (quantiles[168] - quantiles[32] > 1e-4).all()
    assert (calibrated(calibration, [0.975], sds, 200) >= quantiles[195]).all()


@pytest.mark.parametrize("spread", [0.01, 3, 80])
def test_distances_are_great_circles_whatever_the_order_of_cells(spread):
    random = np.random.default_rng(0)
    sites, cells = (
        {"lon": 179 + random.uniform(-spread, spread, n), "lat": random.uniform(-spread, spread, n)}
        for n in (300, 5000)
    )
    cells["lon"].sort()
    known, asked = directions(**sites), directions(**cells)
    km, order = nearest_site_km(known, asked), random.permutation(5000)
    expected = sphere.nearest_km(sphere.unit_vectors(cells), sphere.unit_vectors(sites))
    np.testing.assert_allclose(km, expected, rtol=1e-5, atol=0.005)
    shuffled = directions(cells["lon"][order], cells["lat"][order])
    np.testing.assert_array_equal(nearest_site_km(known, shuffled), km[order])
    assert np.isnan(nearest_site_km(known, directions([np.nan, 1], [0, 0]))).tolist() == [1, 0]
