"""Which of a build's scores speak for its whole map, in words for a paper."""

from collections.abc import Iterator, Mapping
from typing import Any

from isoscape.formats.layout import SAME_SURVEY
from isoscape.isotopes import Quantity

_LEAST_REACH = 0.25
"""Folds test a map if their sites lie at least this share as far from others as its land does."""
_FOLDS = {
    "random": "with random folds",
    "spatial": "with spatial folds",
    "surveys": "with whole surveys left out",
}


def is_for_same_survey(metrics: Mapping[str, Any]) -> bool:
    """Whether the intervals leave out the difference between surveys."""
    return metrics.get("intervals") == SAME_SURVEY


def on_other_surveys(quantity: Quantity) -> list[str]:
    """A sentence on a quantity for which nothing is known of how surveys differ, if it is one."""
    if quantity.priors.surveys_tested:
        return []
    return [
        f"No held-out data show how surveys of {quantity.symbol} differ, so the intervals are for "
        "samples like the map's own, and may be too narrow for another material or laboratory."
    ]


def allows_for_surveys(metrics: Mapping[str, Any], quantity: Quantity) -> bool:
    """Whether the intervals were widened for the difference between surveys."""
    return bool(quantity.priors.survey_sd) and not is_for_same_survey(metrics)


def scores_are_of_own_sites(metrics: Mapping[str, Any]) -> bool:
    """Whether the main scores are of a user's own sites alone, on a map with a background."""
    return metrics.get("background", {}).get("scores_are_for") == "own"


def untested_land(metrics: Mapping[str, Any]) -> list[str]:
    """A sentence on sites that lie too close together to test the land around them, if they do."""
    folds = metrics["spatial"]["folds"]
    held_out, mapped = folds["median_held_out_km"], folds["median_mapped_km"]
    if "background" in metrics or held_out >= _LEAST_REACH * mapped:
        return []
    return [
        f"The {metrics['spatial']['sites']:,} sites lie too close together for cross-validation to "
        f"test the whole map: a held-out site lay a median of {held_out:,.1f} km from the others, "
        f"and the map's land lies {mapped:,.0f} km from them."
    ]


def map_scores(metrics: Mapping[str, Any], quantity: Quantity) -> Iterator[str]:
    """Each score with the sites that gave it. Those of a few sites in one spot are left out."""
    if untested := untested_land(metrics):
        yield from untested
        return
    scored = {scheme: metrics.get(scheme) for scheme in _FOLDS}
    if scores_are_of_own_sites(metrics):
        near = metrics["background"].get("near_map", {})
        scored |= {"random": near.get("random"), "spatial": near.get("spatial")}
    if metrics["spatial"]["folds"]["method"] == "random":
        del scored["spatial"]
    where = " in or nearest to the map" * ("background" in metrics)
    for scheme, scores in scored.items():
        if scores:
            count = scores.get("sites", metrics["sites"])
            yield (
                f"In cross-validation {_FOLDS[scheme]}, at {count:,} sites{where}, the RMSE was "
                f"{scores['rmse']:{quantity.rough_digits}}{quantity.suffix}, R² was "
                f"{scores['r2']:.2f}, and the 95% interval contained "
                f"{scores['coverage95']:.0%} of the sites."
            )


def own_scores(metrics: Mapping[str, Any], quantity: Quantity) -> str:
    """The main scores of a map with a background."""
    own = metrics["random"]
    return (
        f"At the {own['sites']:,} sites of this study alone, the RMSE with random folds was "
        f"{own['rmse']:{quantity.digits}}{quantity.suffix} and R² {own['r2']:.2f}."
    )
