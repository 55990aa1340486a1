import json
import tracemalloc

import numpy as np
import pandas as pd
import pyproj
import pytest

from isoscape import sphere
from isoscape.degrees import EARTH_RADIUS_KM
from isoscape.evaluation import folds
from isoscape.evaluation.folds import spatial_folds
from isoscape.forest.cross_validation import random_folds


def same_partition(labels, others):
    return len(set(zip(labels, others, strict=True))) == len(set(labels)) == len(set(others))


def test_knndm_gives_the_folds_and_the_w_of_cast(matrix, reference):
    found = spatial_folds(matrix, pd.read_csv(reference / "CAST/knndm_prediction_points.csv"))
    expected = pd.read_csv(reference / "CAST/knndm_folds.csv")
    w_m = json.loads((reference / "CAST/knndm_summary.json").read_text("utf-8"))["w_m"]
    assert found.mismatch_km * 1000 == pytest.approx(w_m, rel=1e-6)
    assert same_partition(found.labels, expected["fold"])
    # CAST's Earth has a radius of 6,371,010 m.
    np.testing.assert_allclose(
        found.held_out_km / EARTH_RADIUS_KM * 6_371_010, expected["nearest_other_fold_m"]
    )


def test_distances_are_great_circles():
    places = pd.DataFrame({"lon": [179.5, -170.0], "lat": [70.0, 72.0]})
    metres = pyproj.Geod(a=6_371_010, b=6_371_010).inv(179.5, 70, -170, 72)[2]
    assert sphere.pairwise_km(sphere.unit_vectors(places)) == pytest.approx([metres / 1000])


def test_sites_spread_like_the_map_get_random_folds(mapped_points):
    found = spatial_folds(mapped_points, mapped_points + 0.2, seed=4)
    assert found.method == "random"
    np.testing.assert_array_equal(found.labels, random_folds(len(mapped_points), 4))


@pytest.mark.parametrize("method", ["knndm", "blocks"])
def test_the_antimeridian_changes_nothing(simulate, mapped_points, method):
    def moved(places):
        return places.assign(lon=(places["lon"] + 355) % 360 - 180)

    sites = simulate(150)
    here = spatial_folds(sites, mapped_points, method)
    assert here.method == method
    assert same_partition(
        here.labels, spatial_folds(moved(sites), moved(mapped_points), method).labels
    )
    assert np.median(here.held_out_km) > 5 * np.median(
        sphere.neighbour_km(sphere.unit_vectors(sites))
    )


def test_many_sites_need_no_matrix_of_all_pairs(simulate, mapped_points, monkeypatch):
    monkeypatch.setattr(folds, "MOST_CLUSTERED", 300)
    monkeypatch.setattr(folds, "CLUSTER_COUNTS", 8)
    sites = simulate(8000)
    tracemalloc.start()
    found = spatial_folds(sites, mapped_points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000**2 / 10
    assert len(set(found.labels)) == 10
    assert np.median(found.held_out_km) > 30


def test_random_folds_are_even_and_differ_by_repeat():
    assert sorted(np.bincount(random_folds(23, 0))) == [2] * 7 + [3] * 3
    assert not same_partition(random_folds(100, 0), random_folds(100, 0, repeat=1))


@pytest.mark.parametrize("degrees_a_stripe", [0.1, 2, 20])
def test_a_candidate_s_distances_are_those_to_the_nearest_of_another_fold(degrees_a_stripe):
    lon, lat = np.random.default_rng(0).uniform(0, 60, (2, 600))
    points, rows = sphere.unit_vectors({"lon": lon, "lat": lat}), np.arange(0, 600, 2)
    labels = (lon // degrees_a_stripe).astype(int) % 10
    km = sphere.arc_km(np.linalg.norm(points[rows, None] - points, axis=2))
    expected = np.where(labels[rows, None] != labels, km, np.inf).min(axis=1)
    np.testing.assert_allclose(folds._measurer(points, rows)(labels), expected, rtol=1e-12)
