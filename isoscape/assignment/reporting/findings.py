"""What an assignment found, in the few sentences that a user should read first."""

from collections.abc import Iterator

from isoscape.assignment.inference.result import Assignment
from isoscape.assignment.inference.validation import TRAINED_ON
from isoscape.assignment.landscape.cells import SLIVER
from isoscape.assignment.landscape.rivers import RiverLandscape
from isoscape.assignment.reporting.methods import about_tissues
from isoscape.assignment.reporting.verdict_findings import verdict_findings
from isoscape.builds.river import river_doubts
from isoscape.errors import option
from isoscape.runtime.describing import some

MOST_GROUPS = 20


def findings(result: Assignment) -> list[str]:
    """Whether any place fits, who is local, and then what qualifies the maps."""
    lines = [
        *_about_river(result),
        *_about_fit(result),
        *verdict_findings(result.judgement),
        *_about_groups(result),
    ]
    return [
        *lines,
        *_about_maps(result),
        *_about_validation(result),
        *about_tissues(result.landscape.likelihood),
    ]


def _about_river(result: Assignment) -> list[str]:
    landscape = result.landscape
    return river_doubts(landscape.river.metrics) if isinstance(landscape, RiverLandscape) else []


def _files(result: Assignment) -> str:
    return "tables of reaches" if isinstance(result.landscape, RiverLandscape) else "rasters"


def _about_fit(result: Assignment) -> Iterator[str]:
    summary = result.summary
    fitting = summary[summary["fits"]]
    yield f"Specimens that some place on the map fits: {len(fitting):,} of {len(summary):,}."
    if len(misfits := summary[~summary["fits"]]):
        yield (
            f"NO PLACE FITS {some(misfits['id'])}. Such a map still sums to 1, but shows only "
            "the least bad places: look beyond the map, or check the value."
        )
    if len(
        barely := fitting[
            fitting.filter(regex="^fit_km").iloc[:, 0] < SLIVER * result.landscape.area_km2
        ]
    ):
        yield (
            f"Under {SLIVER:.0%} of the map fits {some(barely['id'])}; "
            "consider an origin beyond the map too."
        )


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
    files, kind = (summary["file"], "") if result.stays.empty else (result.stays["file"], " stays")
    if 0 < (mapped := (files != "").sum()) < len(files):
        choices = f"{option('maps')} and {option('only')}"
        count = f"{mapped:,} of {len(files):,}{kind}"
        yield f"With {_files(result)} and regions: {count}; {choices} choose them."


def _about_validation(result: Assignment) -> Iterator[str]:
    if not result.validation:
        return
    ranks, level = result.validation.samples["probability_rank"], result.questions.probability
    inside = (ranks < level).sum()
    yield f"True origins inside the {100 * level:g}% region: {inside:,} of {len(ranks):,}."
    if len(trained := result.validation.dropped.loc[lambda it: it["reason"] == TRAINED_ON]):
        yield f"Set aside, since they helped to make the map: {some(trained['id'])}."
