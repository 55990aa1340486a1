"""What an assignment found, in the few sentences that a user should read first."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import pandas as pd

from isoscape.assignment.figures.captions import span
from isoscape.assignment.inference.find_sites import CUT
from isoscape.assignment.inference.groups import likeness
from isoscape.assignment.inference.neighbourhood import SIGNIFICANCE, WEAK_TEST
from isoscape.assignment.inference.result import Assignment
from isoscape.assignment.inference.summaries import SLIVER
from isoscape.assignment.inference.validation import TRAINED_ON
from isoscape.errors import option
from isoscape.runtime.describing import some

MOST_GROUPS, MOST_SITES = 20, 8
FAR_SAMPLE_KM = 50
MOSTLY = 0.75
FEWEST_MATES = 5
"""A site needs so many specimens before any can be said to stand out from the rest."""


def findings(result: Assignment) -> list[str]:
    """Whether any place fits, who is local, and then what qualifies the maps."""
    topics = _about_fit, _about_sites, _about_groups, _about_maps, _about_validation, _about_tissues
    return [line for topic in topics for line in topic(result)]


def _about_fit(result: Assignment) -> Iterator[str]:
    summary = result.summary
    fitting = summary[summary["fits"]]
    yield f"Specimens that some place on the map fits: {len(fitting):,} of {len(summary):,}."
    if len(misfits := summary[~summary["fits"]]):
        yield (
            f"NO PLACE FITS {some(misfits['id'])}. Such a map still sums to 1, but shows only "
            "the least bad places: look beyond the map, or check the value."
        )
    if len(barely := fitting[fitting["fit_km2"] < SLIVER * result.landscape.area_km2]):
        yield (
            f"Under {SLIVER:.0%} of the map fits {some(barely['id'])}; "
            "consider an origin beyond the map too."
        )


def _about_sites(result: Assignment) -> Iterator[str]:
    if (sites := result.sites).empty:
        return
    summary, km = result.summary, result.questions.local_km
    counts = ", ".join(f"{n:,} {name}" for name, n in summary["local"].value_counts().items())
    yield f"Within {km:g} km of the find site: {counts}."
    mapped = sites.dropna(subset="local_lower95")
    for site in mapped.to_dict("records") if len(mapped) <= MOST_SITES else ():
        yield _about_one_site(result, site)
        yield from _about_mates(result, site["site"])
    if sites["not_local"].any():
        chance = 1 - (1 - SIGNIFICANCE) ** len(result.landscape.likelihood.names)
        yield f"By chance, about {chance:.0%} of true locals are called not local."
    if len(shares := summary["pass_share"][summary["local"] == "compatible"]):
        both = " to ".join(dict.fromkeys(f"{it:.0%}" for it in (shares.min(), shares.max())))
        yield f'"Compatible" is no proof: {both} of people from all over the map would pass too.'
    if len(weak := mapped[mapped["pass_share"] >= WEAK_TEST]):
        yield (
            f"This map can hardly tell newcomers from locals at {some(weak['site'])}. Plants or "
            "small animals from nearby, in the recipe, or a second isotope may narrow the range."
        )
    if len(lost := sites.drop(index=mapped.index)):
        yield (
            f"Off the map, so not tested: {some(lost['site'])}. Check that lon and lat are not "
            "swapped, or build a wider map."
        )
    if len(cut := summary[summary["local"] == CUT]):
        yield (
            f"No verdict for {some(cut['id'])}: the map's edge cuts the {km:g} km around the find "
            f"site, and the land beyond could decide. Build a wider map, or give a smaller "
            f"{option('local_km')}."
        )
    if len(
        partly := summary[(summary["local"] == "not local") & (summary["mapped_share"] < MOSTLY)]
    ):
        yield (
            f"Part of the {km:g} km around {some(partly['find_site'].unique())} is not mapped. If "
            'that part is land and not sea, "not local" there needs a map that includes it.'
        )
    if len(unplaced := summary[summary["local"].isna()]):
        yield f"With no find site, so not tested: {some(unplaced['id'])}."
    if len(veiled := sites[sites["site_veiled"].eq(True)]):
        yield f"The map is marked as extrapolation at {some(veiled['site'])}; trust it less there."
    yield from far_from_samples(mapped["site"], mapped["nearest_sample_km"])


def far_from_samples(names: pd.Series, km: pd.Series) -> Iterator[str]:
    """A sentence on the sites whose ranges rest on no sample from nearby, if there are any."""
    if (far := km > FAR_SAMPLE_KM).any():
        yield (
            f"The map has no real sample within {km[far].min() // 1:,.0f} km of "
            f"{some(names[far].unique())}; samples from there would make the range surer."
        )


def _about_one_site(result: Assignment, site: dict[str, Any]) -> str:
    summary, names = result.summary, result.landscape.likelihood.names
    out = summary[(summary["find_site"] == site["site"]) & (summary["local"] == "not local")]
    several = len(names) > 1
    who = "; ".join(
        some(rows["id"]) + f" by {cause}" * several
        for cause, rows in out.groupby("excluded_by", sort=False)
    )
    ranges = " and ".join(
        span(result.landscape, at, site) + f" for {name}" * several for at, name in enumerate(names)
    )
    count = f"{site['not_local']:,} of {site['specimens']:,} not local" + f" ({who})" * bool(who)
    if undecided := site["specimens"] - site["compatible"] - site["not_local"]:
        count += f", and {undecided:,} with no verdict"
    return f"{site['site']}: {count}. The local range is {ranges}."


def _about_mates(result: Assignment, site: str) -> Iterator[str]:
    """Those whom the map lets pass, but who are unlike the others who pass there."""
    summary = result.summary
    passed = (summary["find_site"] == site) & (summary["local"] == "compatible")
    if len(mates := [*compress(result.specimens, passed)]) < FEWEST_MATES:
        return
    p = likeness(result.landscape, mates).member_p
    if odd := [it.id for it in compress(mates, p < SIGNIFICANCE)]:
        yield f"{site}: inside the range, but unlike the others found there: {some(odd)}."


def _about_groups(result: Assignment) -> Iterator[str]:
    grouped = result.questions.joint or result.questions.union
    if grouped and (loose := [it.id for it in result.specimens if not it.group]):
        yield f"In no group, since their cell names none: {some(loose)}."
    if result.joint.empty or (joint := result.joint[result.joint["specimens"] > 1]).empty:
        return
    alike = joint["id"][joint["share_origin"]]
    named = f" ({some(alike)})" * bool(len(alike))
    yield f"Groups alike enough to share an origin: {len(alike):,} of {len(joint):,}{named}."
    for row in joint[~joint["fits"]][:MOST_GROUPS].itertuples():
        why = f": they are too unlike (p = {row.share_p:.2g}). Standing out: {row.stand_out}"
        yield f"NO ONE PLACE FITS all the specimens of {row.id!r}{why * (not row.share_origin)}."
    if len(alike) < len(joint):
        yield (
            "A group is judged by the scatter among samples from one place. A local range holds "
            "the map's error too and is wider, so members that are too unlike may each lie in it."
        )


def _about_maps(result: Assignment) -> Iterator[str]:
    summary, level = result.summary, 100 * result.questions.probability
    if len(shares := summary["region_map_share"][summary["fits"]]):
        yield f"The median {level:g}% region covers {shares.median():.1%} of the map."
    if len(veiled := summary[summary["veiled_probability"] > 0.5]):
        yield f"Most of the probability is on land marked as extrapolation: {some(veiled['id'])}."
    if 0 < (mapped := (summary["file"] != "").sum()) < len(summary):
        choices = f"{option('maps')} and {option('only')}"
        yield f"With rasters and regions: {mapped:,} of {len(summary):,}; {choices} choose them."


def _about_validation(result: Assignment) -> Iterator[str]:
    if not result.validation:
        return
    ranks, level = result.validation.samples["probability_rank"], result.questions.probability
    inside = (ranks < level).sum()
    yield f"True origins inside the {100 * level:g}% region: {inside:,} of {len(ranks):,}."
    if len(trained := result.validation.dropped.loc[lambda it: it["reason"] == TRAINED_ON]):
        yield f"Set aside, since they helped to make the map: {some(trained['id'])}."


def _about_tissues(result: Assignment) -> Iterator[str]:
    likelihood = result.landscape.likelihood
    for name, tissue in zip(likelihood.names, likelihood.tissues, strict=True):
        if tissue.source:
            line = f"{tissue.intercept:.4g} + {tissue.slope:.4g} x map"
            yield f"{name} was taken as {line}, by {tissue.source}."
