"""What `assign` and `local` did, in words that can go into a paper."""

from collections.abc import Iterator, Sequence

from isoscape import __version__
from isoscape.assignment.figures.captions import signed, symbol
from isoscape.assignment.inference.summaries import Questions
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.landscape.maps import IsotopeMap
from isoscape.assignment.measurements.tissues import Tissue
from isoscape.export.citations import references
from isoscape.export.html import Block, Bullets, Section

_FOLDS = {
    "random": "with random folds",
    "spatial": "with spatial folds",
    "surveys": "with whole surveys left out",
}


def methods_section(paragraph: str, records: Sequence[IsotopeMap]) -> Section:
    """The paragraph, the works that it cites, and the data behind its maps."""
    blocks: list[Block] = [paragraph, Bullets(references(paragraph))]
    if layers := [it for record in records for it in record.credits("geology", "covariates")]:
        lead = "The map's geology and covariates come from these; its own report says more."
        blocks += [lead, Bullets(layers)]
    return Section("Methods", blocks)


def local_paragraph(landscape: Landscape, record: IsotopeMap, radii: Sequence[float]) -> str:
    """The map, and what a local range is."""
    *smaller, largest = (f"{km:g}" for km in radii)
    within = " or ".join(filter(None, [", ".join(smaller), largest]))
    first = f"Local ranges were computed with isoscape {__version__}."
    return " ".join([first, *_maps(landscape, [record], hashed=False), _local_range(within)])


def assignment_paragraph(
    landscape: Landscape, records: Sequence[IsotopeMap], questions: Questions, *, has_sites: bool
) -> str:
    """The maps, the conversions, the test for being local and the prior."""
    sentences = [f"Origins were assessed with isoscape {__version__}.", *_maps(landscape, records)]
    if has_sites:
        sentences += [_local_range(f"{questions.local_km:g}"), *_test(landscape)]
    sentences += _posterior(landscape, questions)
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
        identity = record.identity(hashed=hashed)
        yield f"The map of {symbol(name)} was {identity}, with {shape} at each cell."
        if record.metrics:
            yield from _validation(record, landscape.grid.cell_km)
        if tissue != Tissue():
            yield from _conversion(tissue)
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
    scored = {words: record.metrics.get(scheme) or {} for scheme, words in _FOLDS.items()}
    results = [
        f"{scores['rmse']:{record.quantity.rough_digits}} and {scores['coverage95']:.0%} {words}"
        for words, scores in scored.items()
        if "rmse" in scores
    ]
    if results:
        tested = record.metrics["random"].get("sites", len(record.sites))
        near = " in or nearest to the map" * bool(background)
        yield (
            f"In cross-validation at {tested:,} sites{near}, its RMSE and the coverage of its "
            f"95% interval were {'; '.join(results)}."
        )
    yield (
        "Land outside its area of applicability (Meyer and Pebesma 2021) was kept, and marked as "
        "extrapolation."
    )


def _conversion(tissue: Tissue) -> Iterator[str]:
    line = f"{tissue.intercept:.5g} + {tissue.slope:.4g} \N{MULTIPLICATION SIGN} map"
    source = f", by {tissue.source}" * bool(tissue.source)
    yield f"It was converted as tissue = {signed(line)}{source}."
    shared = f", and one of {tissue.shared_sd:.2g} for the line itself" * bool(tissue.shared_sd)
    yield f"An SD of {tissue.sd:.2g} was allowed among individuals{shared}."


def _local_range(km: str) -> str:
    return (
        "A site's local range was the central 95% of the distribution of a new sample from within "
        f"{km} km: the mixture of the cells' distributions, weighted by their areas."
    )


def _test(landscape: Landscape) -> Iterator[str]:
    yield "A specimen was not local if it lay outside that range, widened by its own error."
    if len(landscape.likelihood.names) > 1:
        yield "Each isotope was tested by itself, and all together, each time at the 5% level."


def _posterior(landscape: Landscape, questions: Questions) -> Iterator[str]:
    cells = landscape.chunks[0]
    priors = ["a supplied raster"] * (cells.log_prior is not None)
    if km := landscape.distance_prior:
        priors.append(
            "a decay with distance from the find site (the 2Dt kernel of Clark et al. 1999, with "
            f"a median of {km:g} km)"
        )
    flat = f"equal for each {'km²' if cells.weights is cells.areas else 'cell'}"
    yield (
        "The probability of origin followed from Bayes' rule, as in Ma et al. (2020), over "
        f"{landscape.area_km2:,.0f} km²; the prior was {' times '.join(priors) or flat}. Each "
        f"region is the smallest area that holds {100 * questions.probability:g}% of it."
    )
