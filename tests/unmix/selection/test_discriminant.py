import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from isoscape.unmix.selection import discriminant


def random_groups(seed, sizes=(9, 12, 7), columns=5):
    random = np.random.default_rng(seed)
    return [random.normal(random.normal(size=columns), 1, (size, columns)) for size in sizes]


def wilks_lambda(groups, columns):
    def scatter(rows):
        return np.atleast_2d(np.cov(rows[:, columns].T)) * (len(rows) - 1)

    return np.linalg.det(sum(map(scatter, groups))) / np.linalg.det(scatter(np.vstack(groups)))


@given(st.integers(0, 1000))
def test_each_step_takes_the_smallest_ratio_of_determinants(seed):
    groups, chosen = random_groups(seed), []
    for step in discriminant.stepwise(groups, threshold=1):
        lambdas = {j: wilks_lambda(groups, [*chosen, j]) for j in range(5) if j not in chosen}
        assert step.column == min(lambdas, key=lambdas.get)
        assert step.wilks_lambda == pytest.approx(lambdas[step.column])
        chosen.append(step.column)
    assert len(chosen) == 5


def test_constant_and_repeated_columns_never_enter():
    groups = [np.column_stack([g * 0 + 0.1, g, 1000 * g]) for g in random_groups(0, columns=1)]
    assert [step.column for step in discriminant.stepwise(groups, 1)] in ([1], [2])


def test_more_tracers_than_samples_stops_at_the_degrees_of_freedom():
    assert len(discriminant.stepwise(random_groups(0, (3, 3), 20), 1)) <= 4


def test_a_perfect_separator_ends_the_search():
    groups = [np.array([[1.0, 5], [1, 6]]), np.array([[2.0, 5], [2, 7]])]
    assert discriminant.stepwise(groups) == [discriminant.Step(0, 0, np.inf, 0)]


def test_anova_from_summaries_equals_anova_from_samples():
    groups = [group[:, 0] for group in random_groups(1)]
    mean, sd, n = np.array([(g.mean(), g.std(ddof=1), len(g)) for g in groups]).T
    assert discriminant.analysis_of_variance(mean, sd, n) == pytest.approx(stats.f_oneway(*groups))


def test_holm_by_hand():
    assert discriminant.holm(np.array([0.04, 0.01, 0.03])) == pytest.approx([0.06, 0.03, 0.06])


def test_a_constant_tells_nothing_apart():
    assert discriminant.kruskal_wallis([np.ones(3), np.ones(4)]) == (0, 1)
    assert discriminant.mann_whitney(np.ones(3), np.ones(4)) == 1


@given(st.integers(0, 1000), st.integers(0, 2))
def test_kruskal_wallis_equals_scipy_with_ties(seed, digits):
    groups = [group[:, 0].round(digits) for group in random_groups(seed)]
    expected = tuple(stats.kruskal(*groups))
    assert discriminant.kruskal_wallis(groups) == pytest.approx(expected, rel=1e-6, abs=1e-12)
