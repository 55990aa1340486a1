import numpy as np
import pandas as pd
import pytest

from isoscape.unmix.selection.consensus import consensus_ranking, conservativeness_index
from tests.unmix.catchments import hayama, one_tracer, reference, simulated


def test_the_index_matches_fingerpro(shared):
    index = conservativeness_index(hayama(shared))
    expected = reference(shared, "fingerpro13_CI_pooled").set_index("property")["CI_seed1"]
    assert list(index.index[index == 0]) == ["TOC_PrC", "TN_PrC", "b_star_D65", "C_star_D65"]
    np.testing.assert_allclose(index[expected.index], expected, rtol=0.02, atol=0.02)


def test_scores_are_within_five_points_of_fingerpro(shared):
    data = hayama(shared)
    scores = consensus_ranking(data.with_targets(data.targets[:1])).set_index("tracer")["score"]
    difference = (scores - reference(shared, "fingerpro13_CR").set_index("property")["CR"]).abs()
    assert difference.max(skipna=False) < 5
    assert difference.mean() < 1


def test_the_index_of_two_exact_sources_by_hand():
    # The target needs shares of -0.5 and 1.5.
    data = one_tracer({"A": [0, 0], "B": [10, 10]}, [15])
    assert conservativeness_index(data)["x"] == pytest.approx(-np.sqrt(0.5))


def plain_debates(data, count):
    """The debate as described, with a least-squares fit for each tracer left out."""
    random = np.random.default_rng(1)
    mean, sd, n = data.means.to_numpy(), data.sds.to_numpy(), data.counts.to_numpy()[:, None]
    span = (mean + sd).max(axis=0) - (mean - sd).min(axis=0)
    attended, lost = np.zeros((2, mean.shape[1]))
    for _ in range(count):
        seats = random.choice(mean.shape[1], len(mean) + 1, replace=False)
        drawn = (mean + sd / np.sqrt(n) * random.standard_t(n, mean.shape)) / span
        matrix, side = (drawn[:-1] - drawn[-1]).T, data.targets.to_numpy()[0] / span - drawn[-1]
        others = [np.delete(seats, seat) for seat in range(len(seats))]
        fits = [np.linalg.lstsq(matrix[rows], side[rows]) for rows in others]
        errors = np.array([fit[1][0] for fit in fits])
        least, *_, second, most = np.sort(errors)
        shares = fits[errors.argmin()][0]
        if most - second > 10 * (second - least):
            attended[seats[errors.argmax()]] += 1
            lost[seats[errors.argmax()]] += 1
        elif shares.min() >= 0 and shares.sum() <= 1:
            attended[seats] += 1
            lost[seats[errors.argmin()]] += 1
    return 100 * (1 - lost / attended)


@pytest.mark.parametrize("sources", [2, 4, 6])
def test_any_number_of_sources_debates_as_described(sources):
    data = simulated(sources, tracers=sources + 3, targets=1)
    data = data.with_targets(data.targets + 6 * (np.arange(sources + 3) == 0))
    scores = consensus_ranking(data)["score"]
    np.testing.assert_allclose(scores, plain_debates(data, 3000), atol=4)
    assert scores.idxmin() == 0


def test_void_debates_end_at_the_bound_without_a_score():
    data = simulated(shares=[[8, -3, -4]])
    ranking = consensus_ranking(data, max_debates=500)
    assert ranking["score"].isna().all()
    assert ranking["attended"].max() < 100


def test_ratios_are_weighted_by_concentration():
    data = simulated(tracers=7, targets=1)
    weighted = data.changed(concentrations=pd.DataFrame({"t0": [1.0, 4, 1]}, data.sources))
    targets = pd.DataFrame(weighted.mix(np.full((2, 3), 1 / 3)), columns=data.tracers)
    right = consensus_ranking(weighted.with_targets(targets), debates=2000)
    wrong = consensus_ranking(data.with_targets(targets), debates=2000)
    assert right.query("tracer == 't0'")["score"].min() > 70
    assert wrong.query("tracer == 't0'")["score"].max() < 30


def test_a_seed_repeats_and_negative_values_change_nothing():
    data = simulated()
    shifted = data.with_samples(data.samples - 45).with_targets(data.targets - 45)
    pd.testing.assert_frame_equal(
        consensus_ranking(data, debates=500), consensus_ranking(shifted, debates=500)
    )
    pd.testing.assert_series_equal(conservativeness_index(data), conservativeness_index(shifted))
