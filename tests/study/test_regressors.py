import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist, squareform

from isoscape import sphere
from isoscape.forest.fitting import ForestSettings
from isoscape.study import kriging
from isoscape.study.comparison import compare, make_rounds, paired_tests
from isoscape.study.regressors import METHODS, Method, SiteTable


def problem_of(sites):
    return SiteTable(sites, ("age", "rock", "noise"), ("rock",), ForestSettings(20))


@pytest.mark.parametrize("name", METHODS)
def test_every_method_learns_and_copes_with_few_sites(simulate, name, capfd, recwarn):
    def with_trend(sites):
        return sites.assign(
            sr87_sr86=sites["sr87_sr86"] + 0.002 * sites["lat"] * ("ordinary" in name)
        )

    method, new = METHODS[name], with_trend(simulate(200, seed=1))
    settings = method.candidates[len(method.candidates) // 2]
    predicted = method.predict(problem_of(with_trend(simulate(200))), new, **settings)
    assert np.mean((predicted - new["sr87_sr86"]) ** 2) < 0.3 * new["sr87_sr86"].var()
    awkward = problem_of(simulate(15).assign(noise=1.0, rock=2))
    assert np.isfinite(method.predict(awkward, new[:1], **settings)).all()
    assert capfd.readouterr() == ("", "")
    assert not [it for it in recwarn if not issubclass(it.category, DeprecationWarning)]


@pytest.mark.parametrize("terms", [0, 2])
def test_kriging_solves_the_textbook_system(simulate, monkeypatch, terms):
    monkeypatch.setattr(
        kriging, "fit_variogram", lambda *_: {"psill": 2, "range": 3, "nugget": 0.5}
    )
    monkeypatch.setattr(kriging, "_PAIRS_AT_ONCE", 1)
    sites, targets = simulate(40), simulate(90, seed=1)
    known, wanted = (it[["age", "noise"][:terms]].to_numpy() - 0.5 for it in (sites, targets))
    values = sites["sr87_sr86"].to_numpy() * 1000

    def covariances(places):
        chords = cdist(sphere.unit_vectors(places), sphere.unit_vectors(sites))
        return 2 * np.exp(-np.degrees(2 * np.arcsin(chords / 2)))

    trend, zeros = np.column_stack([np.ones(40), known]), np.zeros((terms + 1, terms + 1))
    system = np.block([[covariances(sites) + 0.5 * np.eye(40), trend], [trend.T, zeros]])
    weights = np.linalg.solve(system, np.append(values, zeros[0]))
    expected = np.column_stack([covariances(targets), np.ones(90), wanted]) @ weights
    found = kriging.krige(sites, values, targets, drift=(known, wanted) if terms else None)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_the_variogram_of_a_simulated_field_is_recovered():
    random = np.random.default_rng(0)
    distances = pdist(random.uniform(0, 30, (900, 2)))
    covariances = np.exp(-squareform(distances)) + 0.3 * np.eye(900)
    fields = (np.linalg.cholesky(covariances) @ random.normal(size=(900, 21))).T
    found = pd.DataFrame(kriging.fit_variogram(distances, it, "exponential") for it in fields)
    expected = {"psill": 1, "range": 3, "nugget": 0.3}
    assert found.median().to_dict() == pytest.approx(expected, rel=0.15)


def test_methods_share_folds_and_are_tuned_on_others(simulate):
    held_out = {"one": [], "other": []}

    def recording(name):
        def learn(training, targets, shift=0):
            assert "sr87_sr86" not in targets
            assert not set(targets.index) & set(training.sites.index)
            held_out[name].append(tuple(targets.index))
            return np.full(len(targets), 0.712 + shift)

        return learn

    sites = simulate(60)
    methods = {
        "one": Method("One", recording("one")),
        "other": Method("Other", recording("other"), {"shift": [0.05, 0.01, -0.03]}),
    }
    found = compare(problem_of(sites), methods, make_rounds(np.arange(60) // 6, 0, 2))
    assert len(set(held_out["one"])) == 30
    assert held_out["other"][15:] == held_out["one"]
    assert not set(held_out["other"][:15]) & set(held_out["one"])
    assert found.settings == {"one": {}, "other": {"shift": 0.01}}
    expected = [np.sqrt(((sites["sr87_sr86"] - it) ** 2).mean()) for it in (0.712, 0.722)]
    assert list(found.summary["random_rmse"]) == pytest.approx(expected)
    # Worse in all ten folds: two of the 2**10 patterns of signs are as extreme.
    assert found.summary["spatial_p"][1] == pytest.approx(2 / 2**10)


def test_methods_that_agree_in_every_fold_do_not_differ():
    folds = pd.DataFrame({"method": [*"aabb"], "fold": [1, 2, 1, 2], "rmse": [1, 2, 1, 2]})
    assert list(paired_tests(folds.assign(scheme="random", repeat=1))["p"]) == [1]
