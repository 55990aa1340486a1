"""Folds by place and by survey, the veil's reach, and other people's samples. All simulated."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from isoscape import Model
from isoscape.evaluation.scores import crps
from isoscape.evaluation.sites import site_groups
from isoscape.forest.calibration import KNOTS
from isoscape.forest.fitting import ForestSettings, library_trees
from isoscape.forest.model import grow_forest

NAMES = ["age", "rock", "noise"]


def fit(sites, mapped_points, trees=10, **keywords):
    places = {name: sites[name] for name in ("lon", "lat", "survey", "background") if name in sites}
    model = Model(trees, categorical=["rock"], covariate_share=0.7, workers=1)
    return model.fit(
        sites[NAMES], sites["sr87_sr86"], mapped_points=mapped_points, **places, **keywords
    )


def test_crps_is_that_of_a_normal():
    z = np.linspace(-3, 3, 13)
    exact = z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - np.pi**-0.5
    np.testing.assert_allclose(crps(z, norm.ppf(KNOTS)[:, None]), exact, rtol=0.015)


def test_sites_are_one_within_gps_error_or_in_one_cell():
    km = np.array([0, 0.02, 0.5, 0.9, 40])
    places = pd.DataFrame({"lon": km / 111.2, "lat": 0.0})
    table = pd.DataFrame({"age": [1, 2, 3, 3, 3]})
    assert site_groups(places, table, 1).tolist() == [0, 0, 1, 1, 2]
    assert site_groups(places, table, 0.03).tolist() == [0, 0, 1, 2, 3]
    crowd = places.iloc[np.zeros(50_000, int)]
    assert not site_groups(crowd, crowd, 1).any()


def test_replicates_do_not_flatter_the_scores(simulate, mapped_points):
    sites = simulate(60)
    many = sites.loc[sites.index.repeat(4)].reset_index()
    many[["lon", "lat", "noise"]] += np.random.default_rng(0).normal(0, 1e-4, (240, 3))
    plain, replicated = fit(sites, mapped_points), fit(many, mapped_points)
    folds = replicated.held_out_[["random_fold", "spatial_fold"]]
    assert (folds.groupby(many["index"]).nunique() == 1).all(axis=None)
    ratio = replicated.metrics_["random"]["rmse"] / plain.metrics_["random"]["rmse"]
    assert 0.75 < ratio < 1.33


def test_only_the_survey_that_reads_high_is_named(simulate, mapped_points):
    sites = simulate(300).assign(survey=np.resize(["a", "b", "c", "d", None], 300))
    sites.loc[sites["survey"] == "b", "sr87_sr86"] += 0.003
    model = fit(sites, mapped_points)
    each = pd.DataFrame(model.metrics_["surveys"]["each"]).set_index("survey")
    assert each["reads"].dropna().to_dict() == {"b": "high"}
    assert each.at["b", "offset"] == pytest.approx(0.003, abs=0.0005)
    assert model.metrics_["surveys"]["sites"] == 240
    assert model.held_out_["surveys_mean"].isna().equals(sites["survey"].isna())
    assert model.metrics_["surveys"]["crps"] > model.metrics_["random"]["crps"]


def test_the_veil_begins_where_the_skill_ends(simulate, mapped_points):
    skilled = simulate(280)
    # Here a cluster's ratio tells nothing of another's.
    offsets = np.random.default_rng(3).normal(0, 0.003, 14)[np.arange(280) % 14]
    local = skilled.assign(noise=np.arange(280) % 14, sr87_sr86=0.712 + offsets)
    far, short = (fit(it, mapped_points) for it in (skilled, local))
    assert short.applicability_.reach_km < 50 < 100 < far.applicability_.reach_km
    assert (short.predict_maps(local)["applicability"] <= 1).all()


def test_an_evenly_sampled_map_is_not_veiled_for_its_gaps(simulate):
    random = np.random.default_rng(0)
    lon, lat = random.uniform(0, 3, (2, 1200))
    places = pd.DataFrame({"lon": lon, "lat": lat})
    sites = simulate(200).assign(lon=lon[:200], lat=lat[:200])
    model = fit(sites, places[200:])
    assert (model.forest_.distances(places[200:]) > model.applicability_.reach_km).mean() < 0.01


def test_a_site_is_learnt_by_a_share_of_the_trees_that_follows_its_weight():
    ratios, weights = np.repeat([0.71, 0.72], 400), np.repeat([1, 0.2], 400)
    table, settings = pd.DataFrame({"flat": np.zeros(800)}), ForestSettings(200)
    forest = grow_forest(table, ratios, (), settings, weights, library_trees)
    mean, quantiles = forest.distribution(table[:1], [0.7, 0.95])
    assert mean[0] == pytest.approx(np.average(ratios, weights=weights), abs=1e-4)
    assert quantiles[:, 0].tolist() == [0.71, 0.72]


def test_a_dense_survey_far_away_neither_scores_nor_veils_a_map(simulate, mapped_points):
    own = simulate(30).assign(background=False, survey="own")
    dense = own.iloc[np.zeros(150, int)].assign(background=True, survey="dense")
    dense[["lon", "lat", "age"]] += np.random.default_rng(0).normal([60, 0, 0], 0.05, (150, 3))
    dense["noise"] += np.linspace(0, 1e-3, 150)
    model = fit(pd.concat([own, dense], ignore_index=True), mapped_points)
    assert "surveys" not in model.metrics_
    assert "at_other_sites" not in model.metrics_["background"]
    new = simulate(60).assign(lon=np.tile(own["lon"], 2) + 0.02, lat=np.tile(own["lat"], 2))
    # By the dense survey's own limit, all of them would be unlike any site.
    assert (model.predict_maps(new)["applicability"] > 1).mean() < 0.3


@pytest.mark.parametrize("own", [20, 3, 0])
def test_with_a_background_the_scores_are_for_the_own_sites_or_the_region(
    simulate, mapped_points, own, tmp_path
):
    sites = simulate(500).assign(background=np.arange(500) >= own)
    abroad = sites.index >= 200
    sites.loc[abroad, ["lon", "sr87_sr86"]] += [100, 0.002]
    model = fit(sites, mapped_points)
    metrics, held_out = model.metrics_, model.held_out_
    assert held_out["random_mean"].isna().tolist() == abroad.tolist()
    scored = own if own == 20 else 200
    errors = (held_out["random_mean"] - sites["sr87_sr86"])[:scored]
    assert metrics["random"]["rmse"] == pytest.approx(np.sqrt((errors**2).mean()))
    # Unweighted, the 300 sites abroad would lift the map by 0.0012.
    assert abs(errors.mean()) < 0.0007
    if own == 20:
        errors = (held_out["random_mean"] - sites["sr87_sr86"])[:200]
        r2 = 1 - (errors**2).mean() / sites["sr87_sr86"][:200].var(ddof=0)
        assert metrics["background"]["r2_on_map"]["random"] == pytest.approx(r2)
        found = metrics["background"]["at_other_sites"]
        assert found["with_background"]["crps"] < found["alone"]["crps"]
    json.dumps(metrics, allow_nan=False)
    model.save(tmp_path / "model.npz")
    assert Model.load(tmp_path / "model.npz").predict_maps(sites).equals(model.predict_maps(sites))
