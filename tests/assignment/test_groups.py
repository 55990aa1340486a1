"""Specimens from one place share the map's error there."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import isoscape
from isoscape.assignment import Isotope, Posterior, Questions, Specimen, Tissue, open_landscape
from isoscape.assignment.inference.groups import _gaps, likeness
from isoscape.assignment.landscape.cells import CellSubset


def group(values, sd=0.0, name="sr87_sr86"):
    return [Specimen(f"s{at}", {name: value}, {name: sd}) for at, value in enumerate(values)]


def test_the_scatter_shrinks_with_the_count_and_the_shared_errors_do_not(raster):
    means = np.linspace(-12, -4, 9)
    tissue = Tissue(20, 0.5, sd=0.6, shared_sd=0.3)
    landscape = open_landscape(Isotope(raster("o", [[means], [0 * means + 1]]), None, "o", tissue))
    values = [15.5, 16.0, 16.4, 17.1]
    covariance = 0.5**2 + 0.3**2 + np.eye(4) * (0.6**2 + 0.2**2)
    expected = [
        stats.multivariate_normal([20 + it / 2] * 4, covariance).pdf(values) for it in means
    ]
    ours = Posterior(landscape, group(values, 0.2, "o")).to_xarray()[0]
    np.testing.assert_allclose(ours, expected / np.sum(expected), rtol=1e-9)


@pytest.mark.parametrize(("independent", "low", "high"), [(False, 0.86, 0.95), (True, 0, 0.6)])
def test_a_simulated_group_holds_its_place_as_promised(landscape, independent, low, high):
    random, (cells,), inside = np.random.default_rng(5), landscape.chunks, []
    for at in random.choice(len(cells.index), 300, p=cells.areas / cells.areas.sum()):
        members = group(random.normal(random.normal(*cells.layers[0].rows[:, at]), 1e-4, 10), 1e-4)
        posterior = Posterior(landscape, members, independent=independent)
        density = posterior.log_density(CellSubset(0, np.array([at])))
        inside.append(density >= posterior.region(0.9).cut)
    assert low < np.mean(inside) < high


@given(st.lists(st.integers(0, 20), min_size=2, max_size=9))
def test_each_value_is_set_against_the_median_of_the_others(values):
    values = np.array(values, float)
    plain = np.abs([it - np.median(np.delete(values, at)) for at, it in enumerate(values)])
    others = len(values) - 1
    sd = np.sqrt(1 + (np.pi / 2 if others > 2 else 1) / others)
    np.testing.assert_allclose(_gaps(values, np.ones(len(values))), plain / sd)


@pytest.mark.parametrize(
    ("values", "odd"),
    [([0.7092, 0.79, 0.7093], [False, True, False]), ([0.704, 0.72, 0.79], [True, True, True])],
)
def test_of_three_an_outlier_stands_out_alone(raster, values, odd):
    landscape = open_landscape(raster("m", np.full((2, 3, 3), [[[0.713]], [[0.002]]])))
    alike = likeness(landscape, group(values))
    assert alike.p < 0.05
    assert (alike.member_p < 0.05).tolist() == odd


def test_who_stands_out_is_named_even_where_the_map_is_vague(raster, tmp_path):
    vague = raster("m", np.full((2, 3, 3), [[[0.713]], [[0.006]]]))
    values = [0.7079, 0.7189, 0.7091, 0.7093, 0.7089, 0.7092, 0.7162, 0.7140, 0.7150]
    table = pd.DataFrame({"id": [*"abcdefghi"], "sr87_sr86": values, "grave": [*"xxyyyyyzz"]})
    table = table.assign(lon=0.5, lat=59.5)
    specimens = isoscape.assignment.read_specimens(table, group="grave")
    asked = {"questions": Questions(joint=True), "only": "y"}
    joint = isoscape.assign(vague, specimens, tmp_path / "out", **asked).joint
    assert joint["stand_out"].tolist() == ["a; b", "g", ""]
    assert joint["fits"].tolist() == joint["share_origin"].tolist() == [False, False, True]
    assert joint["local"].tolist() == ["no one origin", "no one origin", "compatible"]
    assert joint["file"].tolist() == ["", "joint/y.tif", ""]


def test_a_sure_map_allows_less_scatter(raster):
    sure = open_landscape(raster("m", [[[0.7085, 0.709]], [[0.00005] * 2]]))
    assert likeness(sure, group([0.7085, 0.709])).p < 0.001
    assert Posterior(sure, group([0.708, 0.709])).fit_km2 == 0
    assert likeness(sure, group([0.7085, 0.7086])).p > 0.05
    assert likeness(sure, group([0.7085])).p == 1


@pytest.mark.parametrize(("repeats", "expected"), [(1, 0.5), (8, 0.4)])
def test_a_fitted_scatter_shrinks_only_as_far_as_it_was_seen_within_places(repeats, expected):
    random, water = np.random.default_rng(0), np.linspace(-12, -4, 1500)
    values = random.normal(random.normal(22 + 0.7 * water, 0.4).repeat(repeats), 0.3)
    tissue = Tissue.fit(values, water.repeat(repeats)).of_mean(1000)
    assert tissue.slope * tissue.on_map(16.4, 0)[1] == pytest.approx(expected, rel=0.05)
