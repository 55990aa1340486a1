"""What `assign` and `local` did, in words that can go into a paper."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from isoscape import __version__
from isoscape.assignment.figures.captions import signed, symbol
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.landscape.likelihood import Likelihood
from isoscape.assignment.landscape.maps import IsotopeMap
from isoscape.assignment.locality.distributions import MAP_SHARE
from isoscape.assignment.locality.judge import POPULATION_SDS, Judge
from isoscape.assignment.locality.judgement import Judgement
from isoscape.assignment.measurements.tissues import FITTED, Tissue
from isoscape.assignment.reporting.verdict_findings import compared_rules
from isoscape.builds.river import river_doubts, river_scores
from isoscape.builds.scores import is_for_same_survey, map_scores, on_other_surveys
from isoscape.export.citations import references
from isoscape.export.html import Block, Bullets, Section

if TYPE_CHECKING:
    from isoscape.assignment.inference.summaries import Questions


def about_tissues(likelihood: Likelihood) -> Iterator[str]:
    """The conversions that the user named, or that were fitted."""
    for name, tissue in zip(likelihood.names, likelihood.tissues, strict=True):
        if tissue.source:
            line = f"{tissue.intercept:.4g} + {tissue.slope:.4g} x map"
            yield f"{symbol(name)} was taken as {line}, by {tissue.source}."


def methods_section(paragraph: str, records: Sequence[IsotopeMap]) -> Section:
    """The paragraph, the works that it cites, and the data behind its maps."""
    blocks: list[Block] = [paragraph, Bullets(references(paragraph))]
    if layers := [it for record in records for it in record.credits("geology", "covariates")]:
        lead = "The map's geology and covariates come from these; its own report says more."
        blocks += [lead, Bullets(layers)]
    return Section("Methods", blocks)


def local_paragraph(
    judge: Judge, records: Sequence[IsotopeMap], radii: Sequence[float], judged: Judgement | None
) -> str:
    """The map, what a local range is, and how any specimens were tested."""
    sentences = [f"Local ranges were computed with isoscape {__version__}."]
    if judge.landscape:
        *smaller, largest = (f"{km:g}" for km in radii)
        within = " or ".join(filter(None, [", ".join(smaller), largest]))
        sentences += [
            *_maps(judge.landscape, records, hashed=False),
            _local_range(within, judge.landscape),
        ]
    sentences += _narrowing(judge)
    if judged:
        sentences += [*_weaning(judged), *_test(judged), *_series(judged)]
    return " ".join(sentences)


def assignment_paragraph(
    landscape: Landscape, records: Sequence[IsotopeMap], questions: "Questions", judged: Judgement
) -> str:
    """The maps, the conversions, the test for being local and the prior."""
    sentences = [f"Origins were assessed with isoscape {__version__}.", *_maps(landscape, records)]
    sentences += _weaning(judged)
    if not judged.sites.empty:
        sentences += [
            _local_range(f"{questions.local_km:g}", landscape),
            *_narrowing(judged.judge),
            *_test(judged),
        ]
    sentences += [*_series(judged), *_posterior(landscape, questions)]
    if judged.finds.asked.has_baseline:
        sentences.append("The baseline was not used in those probabilities.")
    if questions.joint:
        sentences += [
            "A group's joint origin was the product of its members' likelihoods."
            if questions.independent
            else "A group was assigned by its mean, so that the map's error counted once.",
            "To test for one origin, each member was set against the median of the others, at the "
            "5% level with Bonferroni's correction. The yardstick was the scatter among samples "
            "from one place, which lacks the map's error and so is narrower than a local range.",
        ]
    return " ".join(sentences)


def _maps(
    landscape: Landscape, records: Sequence[IsotopeMap], *, hashed: bool = True
) -> Iterator[str]:
    for at, record in enumerate(records):
        name, tissue = landscape.likelihood.names[at], landscape.likelihood.tissues[at]
        shape = landscape.chunks[0].layers[at].form
        identity, cell = record.identity(hashed=hashed), landscape.words.cell
        yield f"The map of {symbol(name)} was {identity}, with {shape} at each {cell}."
        if river := record.river:
            yield f"It was made from {len(river.sites):,} water samples, by a mixing model."
            yield from (*river_scores(river.metrics, river.quantity), *river_doubts(river.metrics))
        if record.metrics:
            yield from _validation(record, (record.build or landscape).grid.cell_km)
        if tissue != Tissue():
            yield from _conversion(tissue, record.quantity.suffix)
        elif not record.quantity.is_radiogenic:
            yield "It was taken to be on the scale of the measured tissue."


def _validation(record: IsotopeMap, cell_km: float) -> Iterator[str]:
    yield (
        f"It was made from {len(record.sites):,} sites, on {cell_km:.3g} km cells, by a quantile "
        "regression forest (Meinshausen 2006), after Bataille et al. (2018)."
    )
    if background := record.metrics.get("background"):
        count = f"Of those, {background['sites']:,}" if background["own_sites"] else "All"
        yield f"{count} were other people's sites, from anywhere in the world."
    if samples := record.credits("samples", "background"):
        yield f"The samples were those of {'; '.join(samples)}."
    yield from map_scores(record.metrics, record.quantity)
    if is_for_same_survey(record.metrics):
        yield "Its intervals were for new samples of its own survey and substrate."
    yield from on_other_surveys(record.quantity)
    yield (
        "Land outside its area of applicability (Meyer and Pebesma 2021) was kept, and marked as "
        "extrapolation."
    )


def _conversion(tissue: Tissue, unit: str) -> Iterator[str]:
    line = f"{tissue.intercept:.5g} + {tissue.slope:.4g} \N{MULTIPLICATION SIGN} map"
    source = f", by {tissue.source}" * bool(tissue.source)
    yield f"It was converted as tissue = {signed(line)}{source}."
    shared = f", and one of {tissue.shared_sd:.2g}{unit} for the line itself"
    shared *= bool(tissue.shared_sd)
    yield f"An SD of {tissue.sd:.2g}{unit} was allowed among individuals{shared}."
    if tissue.source.startswith(FITTED):
        yield (
            "The SD among individuals is only the scatter that the map's and the laboratory's "
            "errors, which were counted too, left unexplained"
            + ("." if tissue.sd else "; here they explained it all.")
        )


def _local_range(km: str, landscape: Landscape) -> str:
    return (
        "A site's local range was the central 95% of the distribution of a new sample from within "
        f"{km} km: the mixture of the {landscape.words.cells}' distributions, weighted by "
        f"{landscape.words.extent}."
    )


def _narrowing(judge: Judge) -> Iterator[str]:
    asked, quantity = judge.finds.asked, judge.likelihood.quantities[0]
    if judge.landscape and asked.of_animals and quantity.priors.animal_share != (1, 0):
        yield "For animals and people, the map's range was narrowed towards each cell's median."
    if not asked.has_baseline:
        return
    sizes = [len(it) - asked.of_cemetery for it in judge.baselines.values()]
    count = " to ".join(dict.fromkeys(f"{it:,}" for it in (min(sizes), max(sizes))))
    yield (
        f"The baseline for each individual was the {count} others of its site, by their median and "
        "their median pairwise difference."
        if asked.of_cemetery
        else f"A site's baseline had {count} local samples."
    )
    if not quantity.priors.place_sd:
        yield "With a baseline, the local range was its 95% prediction interval, by Student's t."
        return
    scale, priors = quantity.scale_for(np.zeros(1)), quantity.priors
    yield (
        "With a baseline, the local range was the central 95% of a Student t distribution with "
        f"four degrees of freedom, on the scale asinh((ratio - {scale.centre:g}) / "
        f"{scale.width:g}). Its width allowed for the scatter of the samples (with an SD of "
        f"{priors.place_sd:g} counted as one more), the error of their mean, and an SD of "
        f"{priors.baseline_sd:g} between kinds of sample."
    )
    if judge.landscape:
        yield (
            "On the map, its centre was the mean of the baseline and the map, weighted by their "
            f"precision, and the map's own distribution{', not narrowed,' * asked.of_animals} kept "
            f"a weight of {MAP_SHARE:g}."
        )


def _weaning(judged: Judgement) -> Iterator[str]:
    if offset := judged.finds.asked.weaning:
        yield (
            f"The oxygen of first molars and milk teeth was lowered by {offset:g}‰ in enamel, "
            "since they form before weaning."
        )


def _test(judged: Judgement) -> Iterator[str]:
    within = f" for {judged.finds.km:g} km" * bool(judged.judge.landscape)
    yield f"A specimen was not local if it lay outside the range{within}, widened by its own error."
    if len(judged.likelihood.names) > 1:
        also = " and all together" * bool(np.triu(judged.likelihood.correlation, 1).any())
        yield (
            f"Each isotope was tested by itself{also}, at a level that gave 5% false alarms in all."
        )
    published = ", ".join(
        dict.fromkeys(f"{low:g} to {high:g}" for low, high in judged.finds.published.values())
    )
    ranges = {
        "by_baseline_2sd": "the baseline's mean ± 2 SD",
        "by_population": f"the median of each site's individuals ± {POPULATION_SDS} scaled "
        "median absolute deviations",
        "by_range": f"a published range ({published})",
    }
    if beside := [ranges[it] for it in compared_rules(judged) if it in ranges]:
        yield f"For comparison, specimens were also set against {'; '.join(beside)}."
    if not judged.counts.empty:
        yield "The intervals of shares are exact binomial (Clopper-Pearson) intervals."


def _series(judged: Judgement) -> Iterator[str]:
    if judged.individuals["moved_p"].notna().any():
        yield (
            "Each individual's samples were split, in their order, into stays whose means differed "
            "at the 5% level, allowing for the likeness of neighbouring samples and for the number "
            "of possible splits. Each stay was judged by its mean and, with up to five samples, by "
            "its most outlying one, allowing for their number."
        )


def _posterior(landscape: Landscape, questions: "Questions") -> Iterator[str]:
    cells, words = landscape.chunks[0], landscape.words
    priors = ["a supplied raster"] * (cells.log_prior is not None)
    if km := landscape.distance_prior:
        priors.append(
            "a decay with distance from the find site (the 2Dt kernel of Clark et al. 1999, with "
            f"a median of {km:g} km)"
        )
    flat = f"equal for each {words.unit if cells.weights is cells.areas else words.cell}"
    yield (
        "The probability of origin followed from Bayes' rule, as in Ma et al. (2020), over "
        f"{landscape.area_km2:,.0f} {words.unit}; the prior was {' times '.join(priors) or flat}. "
        f"Each region is the least {words.extent} that holds "
        f"{100 * questions.probability:g}% of it."
    )
