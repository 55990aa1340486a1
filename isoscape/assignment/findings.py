"""What an assignment found, in the few sentences that a user should read first."""

import pandas as pd

from isoscape.assignment.result import Assignment
from isoscape.assignment.summaries import SLIVER
from isoscape.assignment.validation import TRAINED_ON
from isoscape.assignment.wording import some
from isoscape.errors import option

MOST_GROUPS, MOST_SITES = 2000, 8


def findings(result: Assignment) -> list[str]:
    """The few sentences that a user should read first."""
    summary, level = result.summary, 100 * result.questions.probability
    fitting = summary[summary["fits"]]
    lines = [f"Specimens that some place on the map fits: {len(fitting):,} of {len(summary):,}."]
    if len(misfits := summary[~summary["fits"]]):
        lines.append(
            f"NO PLACE FITS {some(misfits['id'])}. Such a map still sums to 1, but shows only "
            "the least bad places: look beyond the map, or check the value."
        )
    if len(barely := fitting[fitting["fit_km2"] < SLIVER * result.landscape.area_km2]):
        lines.append(
            f"Under {SLIVER:.0%} of the map fits {some(barely['id'])}; "
            "consider an origin beyond the map too."
        )
    lines += _about_groups(result.joint)
    if len(fitting):
        share = fitting["region_map_share"].median()
        lines.append(f"The median {level:g}% region covers {share:.1%} of the map.")
    if len(veiled := summary[summary["veiled_probability"] > 0.5]):
        lines.append(
            f"Most of the probability lies where the map extrapolates: {some(veiled['id'])}."
        )
    lines += _about_sites(result)
    if result.validation:
        ranks = result.validation.samples["probability_rank"]
        inside = (ranks < result.questions.probability).sum()
        lines.append(f"True origins inside the {level:g}% region: {inside:,} of {len(ranks):,}.")
        if len(trained := result.validation.dropped.loc[lambda it: it["reason"] == TRAINED_ON]):
            lines.append(f"Set aside, since they helped to make the map: {some(trained['id'])}.")
    if 0 < (mapped := (summary["file"] != "").sum()) < len(summary):
        lines.append(
            f"With rasters and regions: {mapped:,} of {len(summary):,}; "
            f"{option('maps')} and {option('only')} choose them."
        )
    return lines


def _about_groups(joint: pd.DataFrame) -> list[str]:
    return [
        f"NO ONE PLACE FITS all the specimens of {row.id!r}"
        + ("." if row.share_origin else f": they are too unlike. Standing out: {row.stand_out}.")
        for row in ([] if joint.empty else joint[~joint["fits"]][:MOST_GROUPS].itertuples())
    ]


def _about_sites(result: Assignment) -> list[str]:
    if (sites := result.sites).empty:
        return []
    summary, km = result.summary, result.questions.local_km
    counts = ", ".join(f"{n:,} {name}" for name, n in summary["local"].value_counts().items())
    lines = [f"Within {km:g} km of the find site: {counts}."]
    mapped = sites.dropna(subset="pass_share")
    for site in mapped.itertuples() if len(mapped) <= MOST_SITES else ():
        here = summary[(summary["lon"] == site.lon) & (summary["lat"] == site.lat)]
        out = f" ({some(here['id'][here['local'] == 'not local'])})" * bool(site.not_local)
        lines.append(
            f"{site.site}: {site.not_local:,} of {site.specimens:,} not local{out}. The local "
            f"range is {site.local_lower95:#.5g} to {site.local_upper95:#.5g}."
        )
    if len(shares := summary["pass_share"][summary["local"] == "compatible"]):
        span = " to ".join(dict.fromkeys(f"{it:.0%}" for it in (shares.min(), shares.max())))
        lines.append(
            f'"Compatible" is no proof: {span} of the people from all over the map would pass too.'
        )
    if len(veiled := sites[sites["site_veiled"].eq(True)]):
        lines.append(f"The map extrapolates at {some(veiled['site'])}; trust its verdicts less.")
    return lines
