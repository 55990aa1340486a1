"""Who is local and who moved, in the sentences that `local` and `assign` both print."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from isoscape.assignment.figures.captions import RULE_NAMES, span, symbol, symbols, unit
from isoscape.assignment.inference.groups import likeness
from isoscape.assignment.landscape.areas import in_space, km_from
from isoscape.assignment.locality.baselines import FEWEST_SAMPLES, reach
from isoscape.assignment.locality.distributions import SIGNIFICANCE, Scatter, Updated
from isoscape.assignment.locality.judge import FEWEST_OTHERS, POPULATION_SDS
from isoscape.assignment.locality.judgement import Judgement, Stay
from isoscape.assignment.locality.neighbourhood import LOCAL_KM, advice_off_the_map
from isoscape.assignment.locality.rule import (
    COMPATIBLE,
    CUT,
    DECIDED,
    NO_BASELINE,
    NOT_LOCAL,
    OFF_THE_MAP,
    WEAK_TEST,
)
from isoscape.assignment.locality.series import MOST_TEETH
from isoscape.assignment.locality.sites import UNNAMED
from isoscape.errors import option
from isoscape.isotopes import after_number
from isoscape.runtime.describing import counted, some

MOST_SITES, MOST_TOLD, MOST_LABELS = 8, 8, 12
FAR_SAMPLE_KM = 50
MOSTLY = 0.75
_ODD_SCORE = 3.0

_WHY = {
    "by_map": "the map alone knows less of the place",
    "by_baseline_2sd": "the mean ± 2 SD takes its samples for the whole truth (with five, it calls "
    "one local in six a newcomer)",
    "by_population": f"the population's spread (its median ± {POPULATION_SDS} robust SDs) only "
    "asks who is unlike most",
    "by_range": "a published range is as sure as its source",
}


_WHY_FOR_A_CEMETERY = {"by_baseline_2sd": "the mean ± 2 SD is widened by the newcomers themselves"}
_ONE_TOOTH = {
    NOT_LOCAL: "Not local by one tooth, though the teeth differ too little to prove a move",
    COMPATIBLE: "Outside the range, but not far enough once the other teeth are allowed for",
}


def verdict_findings(judged: Judgement) -> list[str]:
    """The counts first, then what qualifies them."""
    topics = [_about_verdicts, _about_other_rules, _about_moves, _about_counts]
    topics += [_about_the_table, _about_baseline, _about_worth, _about_untested, _about_the_map]
    return [
        line
        for topic in ([_about_moves] if judged.sites.empty else topics)
        for line in topic(judged)
    ]


def far_from_samples(names: pd.Series, km: pd.Series) -> Iterator[str]:
    """A sentence on the sites whose ranges rest on no sample from nearby, if there are any."""
    if (far := km > FAR_SAMPLE_KM).any():
        yield (
            f"The map has no real sample within {km[far].min() // 1:,.0f} km of "
            f"{some(names[far].unique())}; samples from there would make the range surer."
        )


def unused_own_samples(real: pd.DataFrame, places: pd.DataFrame, km: float) -> Iterator[str]:
    """How to use the user's samples that a map holds near some `places`, which have a `site`."""
    # A river has no background, and its map already follows each sample on its own reach.
    if "background" not in real or (own := real[real["background"].ne(True)]).empty:
        return
    points, counts = (
        in_space(own["lon"].to_numpy(), own["lat"].to_numpy()),
        own["n_samples"].fillna(1).to_numpy(),
    )
    near = [
        it.site
        for it in places.itertuples()
        if counts @ (km_from(points, (it.lon, it.lat)) <= reach(km)) >= FEWEST_SAMPLES
    ]
    if near:
        yield (
            f"The map holds {FEWEST_SAMPLES} or more of your own samples within {reach(km):g} km "
            f"of {some(dict.fromkeys(near))}. If you collected them, give their table with "
            f"{option('baseline')}, for a much narrower local range."
        )


def _about_verdicts(judged: Judgement) -> Iterator[str]:
    finds, verdicts = judged.finds, judged.individuals["local"]
    counts = ", ".join(f"{n:,} {name}" for name, n in verdicts.value_counts().items())
    lead = (
        f"Within {finds.km:g} km of the find site" if judged.judge.landscape else "By the baseline"
    )
    if finds.has_individuals:
        samples = counted(finds.table.used, "sample")
        lead += f", of {counted(verdicts, 'individual')} with {samples}"
    if counts:
        yield f"{lead}: {counts}."
    ranged = judged.sites.dropna(subset="local_lower95")
    for site in ranged.to_dict("records") if len(ranged) <= MOST_SITES else ():
        yield _about_one_site(judged, site)
        yield from _about_mates(judged, site["site"])
    if len(names := judged.likelihood.names) > 1:
        passed = judged.units[judged.units["local"] == COMPATIBLE]
        for name in names:
            if len(odd := passed[passed[f"{name}_local_p"] < SIGNIFICANCE]):
                yield (
                    f"Outside the 95% range of {symbol(name)}, but not far enough once "
                    f"{len(names)} isotopes are allowed for: {some(odd['id'])}."
                )


def _about_one_site(judged: Judgement, site: Mapping[str, Any]) -> str:
    names, units = judged.likelihood.names, judged.units
    out = units[(units["site"] == site["site"]) & (units["local"] == NOT_LOCAL)]
    several = len(names) > 1
    who = "; ".join(
        some(rows["individual"].unique() if judged.finds.has_individuals else rows["id"])
        + f" by {symbols(cause, names)}" * several
        for cause, rows in out.groupby("excluded_by", sort=False)
    )
    ranges = " and ".join(
        ends + after_number(unit(judged.likelihood, at)) + f" for {symbol(name)}" * several
        for at, name in enumerate(names)
        if (ends := span(judged.likelihood, at, site))
    )
    verdicts = judged.individuals["local"][judged.individuals["site"] == site["site"]]
    count = f"{verdicts.eq(NOT_LOCAL).sum():,} of {len(verdicts):,} not local" + f" ({who})" * bool(
        who
    )
    if undecided := (~verdicts.isin(DECIDED)).sum():
        count += f", and {undecided:,} with no verdict"
    if samples := site.get("baseline_samples"):
        whose = "of its own individuals" if judged.finds.asked.of_cemetery else "baseline samples"
        ranges += (
            f", from {'the map and ' * bool(pd.notna(site['by_map_lower']))}{samples:,} {whose}"
        )
    return f"{site['site']}: {count}. The local range is {ranges}."


def _about_mates(judged: Judgement, site: str) -> Iterator[str]:
    """Those who pass, but are unlike the others who pass there. Each isotope is asked by itself."""
    if not (landscape := judged.judge.landscape):
        return
    passed = [
        it.mean
        for it in judged.all_stays
        if it.individual.site.name == site and it.verdicts.get("local") == COMPATIBLE
    ]
    odd = set()
    for name in judged.likelihood.names:
        mates = [it for it in passed if name in it.values]
        if len(mates) >= FEWEST_OTHERS:
            alone = [replace(it, values={name: it.values[name]}) for it in mates]
            odd |= {*compress(mates, likeness(landscape, alone).member_p < SIGNIFICANCE)}
    if odd:
        named = some(it.id for it in passed if it in odd)
        yield f"{site}: inside the range, but unlike the others found there: {named}."


def compared_rules(judged: Judgement) -> list[str]:
    """The other rules that gave a verdict. Without a baseline, the map's is ours."""
    each = judged.individuals
    rules = [it for it in RULE_NAMES if it in each and each[it].isin(DECIDED).any()]
    return [it for it in rules if it != "by_map" or judged.finds.asked.has_baseline]


def _about_other_rules(judged: Judgement) -> Iterator[str]:
    if not (rules := compared_rules(judged)):
        return
    each = judged.individuals
    counts = (
        f"{each[it].eq(NOT_LOCAL).sum():,} of {each[it].isin(DECIDED).sum():,} by the "
        f"{RULE_NAMES[it]}"
        for it in rules
    )
    yield f"Not local by other rules: {'; '.join(counts)}."
    both = each[each["local"].isin(DECIDED)]
    if differing := [
        it for it in rules if (both[it].isin(DECIDED) & both[it].ne(both["local"])).any()
    ]:
        why = _WHY | (_WHY_FOR_A_CEMETERY if judged.finds.asked.of_cemetery else {})
        missed = "what a few samples miss" if judged.finds.asked.has_baseline else "the map's error"
        yield (
            f"Our range is made to contain 95% of true locals, so it allows for {missed}. Other "
            f"rules differ because {'; '.join(why[it] for it in differing)}."
        )


def _about_moves(judged: Judgement) -> Iterator[str]:
    series = {it: stays for it, stays in judged.stays_of.items() if it.specimens[1:]}
    tested = {it: stays for it, stays in series.items() if not np.isnan(judged.moved_p[it])}
    if series and not tested:
        yield f"Moves are not tested on {symbol(judged.likelihood.names[0])} with these samples."
    if not tested:
        return
    movers = [stays for stays in tested.values() if stays[1:]]
    yield f"Moved: {len(movers):,} of {counted(len(tested), 'individual')} with several samples."
    yield from map(_about_one_mover, movers[:MOST_TOLD])
    if len(movers) > MOST_TOLD:
        yield f"individuals.csv and stays.csv have the other {len(movers) - MOST_TOLD:,}."
    steady = [stays[0] for stays in tested.values() if not stays[1:]]
    if away := [it.individual.name for it in steady if _is_away_throughout(judged, it)]:
        yield f"Elsewhere throughout, with no move between the samples: {some(away)}."
    teeth = [
        it for it in steady if len(it.members) <= MOST_TEETH and not _is_away_throughout(judged, it)
    ]
    for verdict, words in _ONE_TOOTH.items():
        out = (one for it in teeth if it.verdicts.get("local") == verdict for one in it.members)
        if odd := [judged.name_of(it) for it in out if judged.rows[it]["local"] == NOT_LOCAL]:
            yield f"{words}: {some(odd)}."


def _is_away_throughout(judged: Judgement, stay: Stay) -> bool:
    teeth = stay.members if len(stay.members) <= MOST_TEETH else ()
    return all(
        it.get("local") == NOT_LOCAL for it in (stay.verdicts, *map(judged.rows.__getitem__, teeth))
    )


def _about_the_table(judged: Judgement) -> Iterator[str]:
    """What was taken for granted, where the table does not say."""
    finds = judged.finds
    if finds.asked.of_cemetery and not finds.asked.site_column and finds.sites[0].name == UNNAMED:
        yield f"All are taken as one site; if a column names several, give {option('site_column')}."
    counts = Counter((it.site, it.name) for it in finds.individuals if it.name != it.site.label)
    if repeated := [name for (_, name), count in counts.items() if count > 1]:
        yield (
            f"Rows are counted one by one, though ids repeat: {some(repeated)}. If such rows are "
            f"of one person or animal, give the column with {option('individual')}."
        )


def _about_one_mover(stays: list[Stay]) -> str:
    individual = stays[0].individual
    if len(stays) > 3:
        return f"{individual.name} moved, and has {len(stays):,} stays; see stays.csv."
    steps, verdicts = individual.steps, [it.verdicts.get("local") for it in stays]
    moves = (
        f"between {steps[it.samples.stop - 1]} and {steps[it.samples.stop]}" for it in stays[:-1]
    )
    told = f": {', then '.join(map(str, verdicts))}" * all(it in DECIDED for it in verdicts)
    return f"{individual.name} moved {', and '.join(moves)}{told}."


def _about_counts(judged: Judgement) -> Iterator[str]:
    for heading in judged.finds.labels:
        rows = judged.counts.dropna(subset=heading).query("tested > 0")
        shares = [
            f"{it[heading]} {it['not_local']:,} of {it['tested']:,} ({it['share']:.0%}; "
            f"{it['lower95']:.0%} to {it['upper95']:.0%})"
            for it in rows[:MOST_LABELS].to_dict("records")
        ]
        more = "; see counts.csv for the rest" * (len(rows) > MOST_LABELS)
        if shares:
            yield f"Not local, by {heading}, with 95% intervals: {', '.join(shares)}{more}."


def _about_baseline(judged: Judgement) -> Iterator[str]:
    finds, sites, quantity = judged.finds, judged.sites, judged.likelihood.quantities[0]
    if not finds.asked.has_baseline:
        return
    if len(bare := sites[sites["baseline_samples"].eq(0) & sites["local_lower95"].notna()]):
        yield f"With too small a baseline, so judged by the map alone: {some(bare['site'])}."
    if len(samples := finds.baseline.samples):
        if len(unused := samples[samples["site"] == ""]):
            yield f"Baseline samples of no site, which are not used: {some(unused['id'])}."
        if odd := _odd_samples(judged):
            yield (
                f"Unlike the rest of the baseline: {some(odd)}. Such samples widen the range; "
                "leave out any that may not be local."
            )
    else:
        yield "This baseline takes most of each site's individuals to be local."
    if finds.km > LOCAL_KM:
        yield (
            f"Baselines were tested at {LOCAL_KM:g} km. Yours stands for all the land within "
            f"{finds.km:g} km only if its samples are spread over it."
        )
    if finds.asked.of_animals and judged.judge.landscape:
        yield f"{option('material')} narrows the map's range, but not a baseline's."
    if len(judged.likelihood.names) > 1:
        yield f"The baseline is used for {symbol(judged.likelihood.names[0])} only."
    if not quantity.is_radiogenic and not finds.asked.of_cemetery:
        yield f"{quantity.symbol} differs by species and tissue; the baseline must match yours."


def _odd_samples(judged: Judgement) -> list[str]:
    odd, quantity = [], judged.likelihood.quantities[0]
    for site, rows in judged.finds.baseline.samples.groupby("site"):
        if site and len(rows) > FEWEST_OTHERS:
            most = Updated(Scatter.of_most(rows["value"].to_numpy(), quantity), quantity, None)
            odd += [it.id for it in rows.itertuples() if abs(most.score(it.value, 0)) > _ODD_SCORE]
    return [*dict.fromkeys(odd)]


def _about_worth(judged: Judgement) -> Iterator[str]:
    units, sites = judged.units, judged.sites
    is_too_narrow = judged.is_of_same_survey and not judged.finds.asked.has_baseline
    if units["local"].eq(NOT_LOCAL).any() and not is_too_narrow:
        yield f"By chance, about {SIGNIFICANCE:.0%} of true locals are called not local."
    if not len(passed := units[units["local"] == COMPATIBLE]):
        return
    if "pass_share" not in units:
        yield '"Compatible" is no proof: other places give the same values.'
        return
    shares = passed["pass_share"]
    both = " to ".join(dict.fromkeys(f"{it:.0%}" for it in (shares.min(), shares.max())))
    yield f'"Compatible" is no proof: {both} of specimens from all over the map would pass too.'
    if len(weak := sites[sites["pass_share"] >= WEAK_TEST]):
        helps = (
            "A second isotope"
            if judged.finds.asked.has_baseline
            else (
                f"Plants or small animals from nearby, given with {option('baseline')}, or a "
                "second isotope"
            )
        )
        where = some(weak["site"])
        yield f"The test can hardly tell newcomers from locals at {where}. {helps} may help."


def _about_untested(judged: Judgement) -> Iterator[str]:
    units, km = judged.units, judged.finds.km
    if len(lost := units[units["local"] == OFF_THE_MAP]):
        places = set(map(tuple, lost.reindex(columns=["lon", "lat"]).dropna().to_numpy()))
        advice = advice_off_the_map(judged.judge.landscape, places)
        yield f"Off the map, so not tested: {some(lost['site'].unique())}; {advice}."
    if len(cut := units[units["local"] == CUT]):
        yield (
            f"No verdict for {some(cut['id'])}: the map's edge cuts the {km:g} km around the find "
            f"site, and the land beyond could decide. Build a wider map, or give a smaller "
            f"{option('local_km')}."
        )
    if len(bare := units[units["local"] == NO_BASELINE]):
        where = some(bare["site"].unique())
        yield f"Not tested, since too little of the baseline has their name or lies near: {where}."
    if len(unplaced := units[units["local"].isna()]):
        yield f"With no find site, so not tested: {some(unplaced['id'])}."


def _about_the_map(judged: Judgement) -> Iterator[str]:
    if not judged.judge.landscape:
        return
    sites, km = judged.sites.dropna(subset="local_lower95"), judged.finds.km
    sites = sites[sites["baseline_samples"] == 0] if "baseline_samples" in sites else sites
    if len(partly := sites[(sites["not_local"] > 0) & (sites["mapped_share"] < MOSTLY)]):
        yield (
            f"Part of the {km:g} km around {some(partly['site'])} is not mapped. If that part is "
            'land and not sea, "not local" there needs a map that includes it.'
        )
    if len(veiled := sites[sites["site_veiled"].eq(True)]):
        yield f"The map is marked as extrapolation at {some(veiled['site'])}; trust it less there."
    if judged.is_of_same_survey and len(sites):
        yield (
            "This map's intervals are for its own survey and substrate. Other specimens, such as "
            "teeth, fall outside them more often than one time in twenty."
        )
    yield from far_from_samples(sites["site"], sites["nearest_sample_km"])
    if not judged.finds.asked.has_baseline:
        yield from unused_own_samples(judged.real, sites, km)
