"""What validation found, in plain sentences for the report and the terminal."""

from collections.abc import Mapping
from typing import Any

from isoscape.evaluation.design import NEAR_MAP_KM

POOR_R2 = 0.1


def where_to_use(metrics: Mapping[str, Any]) -> str:
    """Where the map can be used."""
    veiled, reach = metrics["map"]["extrapolating_share"], metrics["applicability"]["reach_km"]
    within = f"within {kilometres(reach)} of a site, on ground like that of the sites"
    if veiled > 0.995:
        return f"Do not rely on this map: next to none of it is {within}."
    if not has_skill(metrics, "random"):
        return (
            f"Use this map only for the range of ratios {within} ({1 - veiled:.0%} of it): even "
            "there, it tells places apart little better than the mean of all sites does."
        )
    return f"Use this map {within}, which is {1 - veiled:.0%} of it."


def has_skill(metrics: Mapping[str, Any], scheme: str) -> bool:
    """Whether the map beats one overall ratio, at the user's sites or at all those on the map."""
    on_map = metrics.get("background", {}).get("r2_on_map", {})
    return max(metrics[scheme]["r2"], on_map.get(scheme, 0)) >= POOR_R2


def whose_scores(metrics: Mapping[str, Any]) -> list[str]:
    """With a background, which sites the scores are for."""
    if not (background := metrics.get("background")):
        return []
    count = metrics["random"]["sites"]
    if background["scores_are_for"] == "own":
        return [
            f"The scores are for your own {count:,} sites. {background['sites']:,} sites of the "
            "background help to train the model."
        ]
    own, km = background["own_sites"], background["median_km_from_map"]
    reason = "You have too few sites of your own" if own else "You have no samples of your own"
    far = f" Half of them lie over {kilometres(km)} from it, so they may flatter it."
    return [
        f"{reason}, so the scores are for the {count:,} sites in or nearest to the map."
        + (far if km > NEAR_MAP_KM else "")
    ]


def background_gains(metrics: Mapping[str, Any]) -> list[str]:
    """How the background changed the error."""
    background, lines = metrics.get("background", {}), []
    for key, where in (
        ("at_own_sites", "your own sites"),
        ("at_other_sites", "other people's sites in or near the map"),
    ):
        if found := background.get(key):
            change = found["with_background"]["crps"] / found["alone"]["crps"] - 1
            verb = "lowered" if change < 0 else "raised"
            lines.append(
                f"At {where}, the background {verb} the error (CRPS) by {abs(change):.0%}."
            )
    return lines


def odd_surveys(metrics: Mapping[str, Any]) -> list[str]:
    """The surveys that read high or low."""
    return [
        f"Survey {it['survey']} reads {it['reads']}, by {abs(it['offset']):.4f} against the map "
        "made without it."
        for it in metrics.get("surveys", {}).get("each", [])
        if it["reads"]
    ]


def kilometres(km: float) -> str:
    """A distance with two significant digits."""
    return f"{float(f'{km:.2g}'):,g} km"
