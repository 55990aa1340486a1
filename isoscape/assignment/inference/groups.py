"""Specimens that may share an origin: their mean, and whether they are alike enough."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.landscape.likelihood import Likelihood
from isoscape.assignment.locality.distributions import SIGNIFICANCE, robust_sd
from isoscape.assignment.measurements.specimens import Specimen
from isoscape.distribution.cells import CellDistribution
from isoscape.isotopes import Priors, WorkingScale

_NEAR_SCORE = 2.0


@dataclass(frozen=True)
class Likeness:
    """The p-value that specimens share one origin, and each one's own, allowing for their count."""

    p: float
    member_p: np.ndarray


def pool(landscape: Landscape, specimens: Sequence[Specimen]) -> tuple[Specimen, dict[str, int]]:
    """The group's mean as one specimen, and how many values went into each isotope's."""
    if len(specimens) == 1:
        return specimens[0], {}
    likelihood = landscape.likelihood
    for specimen in specimens:
        likelihood.measured(specimen)
    values, sds, counts = {}, {}, {}
    for isotope, name in enumerate(likelihood.names):
        at, measured, errors = _measurements(specimens, name)
        if len(at):
            scale, priors = _known_scatter(likelihood, isotope)
            scatter = priors.pair_scatter * scale.width if scale else likelihood.tissues[isotope].sd
            variances = np.square(errors) + scatter**2
            weights = 1 / variances if variances.all() else np.ones(len(at))
            values[name] = float(np.average(measured, weights=weights))
            sds[name], counts[name] = math.hypot(*weights * errors) / weights.sum(), len(at)
    return Specimen("mean", values, sds), counts


def pooled_likelihood(likelihood: Likelihood, counts: Mapping[str, int]) -> Likelihood:
    """The likelihood of means of so many values. Only the scatter among individuals shrinks."""
    pairs = zip(likelihood.names, likelihood.tissues, strict=True)
    return replace(likelihood, tissues=tuple(it.of_mean(counts.get(name, 1)) for name, it in pairs))


def likeness(landscape: Landscape, specimens: Sequence[Specimen]) -> Likeness:
    """Test each specimen against the median of the others, with Bonferroni's correction.

    A specimen must lie within the scatter that is usual at one place, and within all that the
    map allows at any place that fits the group.
    """
    if len(specimens) == 1:
        return Likeness(1.0, np.ones(1))
    least, tests = np.ones(len(specimens)), 0
    for isotope, name in enumerate(landscape.likelihood.names):
        at, values, errors = _measurements(specimens, name)
        if len(at) < 2:
            continue
        p = _within_the_map(landscape, isotope, values, errors)
        scale, priors = _known_scatter(landscape.likelihood, isotope)
        if scale:
            p = np.minimum(p, _within_a_place(values, errors, scale, priors))
        elif scatter := landscape.likelihood.tissues[isotope].sd:
            p = 2 * scipy.special.ndtr(-_gaps(values, np.hypot(errors, scatter)))
        least[at], tests = np.minimum(least[at], p), tests + (len(at) if len(at) > 2 else 1)
    corrected = (least * max(tests, 1)).clip(max=1)
    if len(specimens) == 3 and (corrected < SIGNIFICANCE).all():
        corrected = _without_the_odd_one(landscape, specimens, corrected)
    return Likeness(float(corrected.min()), corrected)


def _without_the_odd_one(
    landscape: Landscape, three: Sequence[Specimen], member_p: np.ndarray
) -> np.ndarray:
    """The median of two is their mean, so one outlier would set the other two apart as well."""
    pairs = [likeness(landscape, [*three[:at], *three[at + 1 :]]).p for at in range(3)]
    return np.where(np.arange(3) == np.argmax(pairs), member_p.min(), member_p.clip(max(pairs)))


def _known_scatter(likelihood: Likelihood, isotope: int) -> tuple[WorkingScale | None, Priors]:
    """The scale is None unless it is known how much two samples from one place differ on it."""
    quantity = likelihood.quantities[isotope]
    return quantity.scale if quantity.priors.pair_scatter else None, quantity.priors


def _measurements(specimens: Sequence[Specimen], name: str) -> tuple[np.ndarray, ...]:
    """The positions of the specimens that have this isotope, their values and their SDs."""
    at = [position for position, it in enumerate(specimens) if name in it.values]
    values = [specimens[position].values[name] for position in at]
    sds = [specimens[position].sds.get(name, 0.0) for position in at]
    return np.array(at, int), np.array(values), np.array(sds)


def _gaps(values: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """How far each value lies from the median of the others, in SDs of that distance."""
    count, ordered, ranks = len(values) - 1, np.sort(values), values.argsort().argsort()
    middles = [ordered[at + (at >= ranks)] for at in ((count - 1) // 2, count // 2)]
    of_median = (np.square(sds).sum() - np.square(sds)) / count**2 * (np.pi / 2 if count > 2 else 1)
    return np.abs(values - np.mean(middles, axis=0)) / np.sqrt(np.square(sds) + of_median)


def _within_a_place(
    ratios: np.ndarray, errors: np.ndarray, scale: WorkingScale, priors: Priors
) -> np.ndarray:
    """The p-values under the scatter of any place, and under what the group shows of its own.

    The tails are long because some places scatter far more than others. So several specimens that
    agree make an outlier clearer.
    """
    values, own = scale.forward(ratios), errors * scale.slope(ratios)
    usual = priors.pair_scatter / math.sqrt(2)
    seen, evidence = robust_sd(values), (len(values) - 2) / 2
    learnt = math.sqrt(
        np.average([usual**2, max(seen, usual) ** 2], 0, [priors.pair_freedom, evidence])
    )
    return 2 * np.minimum(
        scipy.special.stdtr(priors.pair_freedom, -_gaps(values, np.hypot(own, usual))),
        scipy.special.stdtr(priors.pair_freedom + evidence, -_gaps(values, np.hypot(own, learnt))),
    )


def _within_the_map(
    landscape: Landscape, isotope: int, values: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    """The p-values at the cell, of those that fit the median, where the group is most alike."""
    name, layer = landscape.likelihood.names[isotope], landscape.sample[isotope]

    def scores(cells: CellDistribution, value: float, sd: float = 0.0) -> np.ndarray:
        specimen = Specimen("", {name: value}, {name: sd})
        return landscape.likelihood.marginal(cells, isotope, specimen)[1]

    misfits = np.abs(scores(layer, float(np.median(values))))
    spans = scores(layer, values.max()) - scores(layer, values.min())
    cell = np.where(misfits <= max(_NEAR_SCORE, misfits.min()), spans, np.inf).argmin()
    alone = layer.take([int(cell)])
    each = np.hstack([scores(alone, *pair) for pair in zip(values, errors, strict=True)])
    # A specimen's own error shrinks its score, which must not set it apart from equal values.
    exact = np.hstack([scores(alone, value) for value in values])
    ones = np.ones(len(values))
    return 2 * scipy.special.ndtr(-np.minimum(_gaps(each, ones), _gaps(exact, ones)))
