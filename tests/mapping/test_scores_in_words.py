"""Only scores that speak for a whole map go into a paper, each with its own sites."""

from isoscape.builds.scores import map_scores
from isoscape.isotopes import STRONTIUM


def scores(sites, r2):
    return {"sites": sites, "rmse": 0.001, "r2": r2, "coverage95": 0.95}


def ten_plants(held_out_km):
    folds = {
        "folds": {"method": "knndm", "median_held_out_km": held_out_km, "median_mapped_km": 110}
    }
    return {"sites": 10, "random": scores(10, -4), "spatial": scores(10, -25) | folds}


def test_with_a_background_the_regions_scores_stand_for_the_map():
    near = {"random": scores(170, 0.3), "spatial": scores(170, 0.2)}
    background = {"scores_are_for": "own", "near_map": near}
    metrics = ten_plants(3) | {"background": background, "surveys": scores(176, 0.1)}
    random, spatial, surveys = map_scores(metrics, STRONTIUM)
    assert ("at 170 sites" in random, "R² was 0.20" in spatial, "at 176" in surveys) == (True,) * 3
    del background["near_map"]
    assert [*map_scores(metrics, STRONTIUM)] == [surveys]


def test_sites_in_one_spot_give_no_score_for_a_wide_map():
    (sentence,) = map_scores(ten_plants(3), STRONTIUM)
    assert "too close together" in sentence
    assert "R² was -25.00" in [*map_scores(ten_plants(60), STRONTIUM)][1]
