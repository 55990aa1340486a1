import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from isoscape import IsoscapeError
from isoscape.assignment import Isotope, Posterior, Specimen, Tissue, open_landscape
from isoscape.assignment.inference.posterior import mosaic
from isoscape.assignment.landscape.likelihood import Likelihood, correlation_matrix
from isoscape.distribution.cells import STORED_LEVELS, Normal, Quantiles, Smoothing, encode
from isoscape.formats.layout import DISTRIBUTION_TAG
from isoscape.isotopes import OXYGEN, STRONTIUM
from isoscape.runtime.kernels import fast_math as elementary

SKEWED = 0.708 + 0.001 * np.exp(special.ndtri(STORED_LEVELS))


def sr(value, sd=0.0):
    return Specimen("a", {"sr87_sr86": value}, {"sr87_sr86": sd})


def evaluate(quantiles, values, sd=0.0):
    likelihood = Likelihood(("sr87_sr86",), (Tissue(),), np.eye(1), (STRONTIUM,))
    codes = encode(np.array(quantiles)[:, None], STRONTIUM)
    return np.array(
        [likelihood.evaluate([Quantiles.of(codes, STRONTIUM)], sr(value, sd)) for value in values]
    )[:, :, 0].T


@given(st.floats(-699, 0), st.floats(-300, 300), st.floats(-19.9, -0.302))
def test_elementary_functions(x, power, tail):
    assert elementary.exp(x) == pytest.approx(np.exp(x), rel=2e-13, abs=0)
    assert elementary.log(10**power) == pytest.approx(np.log(10**power), rel=1e-15, abs=1e-13)
    assert elementary.normal_score(10**tail) == pytest.approx(-special.ndtri(10**tail), abs=2e-8)


def test_exp_at_its_ends():
    assert [elementary.exp(x) for x in (0.0, -701.0, -np.inf)] == [1, 0, 0]


def test_codes_keep_five_decimals_and_no_data():
    codes = encode(np.array([[0.709174, np.nan, 0.2, 9.0]]), STRONTIUM)
    assert codes.tolist() == [[20917, 0, 1, 65535]]


@pytest.mark.parametrize("own", [0, 0.0007])
def test_the_forest_likelihood_is_the_stated_mixture(own):
    q, given = SKEWED.round(5), Smoothing(floor=0.0002)
    ends = given.ends * (q[1] - q[0]), given.ends * (q[-1] - q[-2])
    gaps = np.r_[ends[0], given.spacing * (q[2:] - q[:-2]) / 2, ends[1]]
    scales = np.sqrt(gaps**2 + (given.spread * (q[-2] - q[1])) ** 2 + given.floor**2 + own**2 / 2)
    kernels, values = stats.t(4, q, scales), np.linspace(0.7, 0.74, 41)
    logs, misfits = evaluate(q, values, own)
    np.testing.assert_allclose(np.exp(logs), kernels.pdf(values[:, None]).mean(axis=1), rtol=1e-4)
    scores = special.ndtri(kernels.cdf(values[:, None]).mean(axis=1))
    np.testing.assert_allclose(np.sqrt(misfits), np.abs(scores), atol=2e-3)


@pytest.mark.parametrize("quantiles", [SKEWED, np.full(7, 0.71)])
def test_the_forest_density_integrates_to_one_even_where_all_trees_agree(quantiles):
    values = np.arange(0.68, 0.76, 0.00005)
    assert np.trapezoid(np.exp(evaluate(quantiles, values)[0]), values) == pytest.approx(
        1, abs=1e-3
    )


def test_a_build_is_skewed_unless_asked_to_be_normal(build):
    folder = build(np.stack([SKEWED, 2 * SKEWED.mean() - SKEWED[::-1]], axis=1)[:, None])
    high = sr(SKEWED.mean() + 0.004)
    assert Posterior(open_landscape(folder), high).to_xarray()[0, 0] > 0.8
    normal = Posterior(open_landscape(folder, likelihood="normal"), high).to_xarray()
    np.testing.assert_allclose(normal, 0.5)


def test_a_later_format_is_refused(build):
    folder = build(np.tile(SKEWED[:, None, None], (1, 2, 2)))
    with rasterio.open(folder / "distribution.tif", "r+", IGNORE_COG_LAYOUT_BREAK="YES") as file:
        file.update_tags(**{DISTRIBUTION_TAG: "2"})
    with pytest.raises(IsoscapeError, match="upgrade isoscape"):
        open_landscape(folder)


def test_three_isotopes_with_a_tissue_and_errors_are_jointly_normal(raster):
    random = np.random.default_rng(2)
    means = random.normal([[0.71], [-8], [-60]], [[0.002], [2], [10]], (3, 12))
    sds = random.uniform(0.5, 1, (3, 12)) * [[0.002], [2], [10]]
    files = [raster(f"m{at}", [[means[at]], [sds[at]]]) for at in range(3)]
    others = [
        Isotope(files[1], name="o", tissue=Tissue(22, 0.7, 0.4)),
        Isotope(files[2], name="h", tissue="as-mapped"),
    ]
    pairs = {("o", "h"): 0.8, ("sr87_sr86", "o"): -0.2}
    landscape = open_landscape(files[0], isotopes=others, correlation=pairs)
    values, own = {"sr87_sr86": 0.711, "o": 16, "h": -55}, {"o": 0.3, "h": 2}
    means[1], sds[1] = 22 + 0.7 * means[1], np.sqrt((0.7 * sds[1]) ** 2 + 0.4**2 + 0.3**2)
    sds[2], matrix = np.hypot(sds[2], 2), np.array([[1, -0.2, 0], [-0.2, 1, 0.8], [0, 0.8, 1]])
    scores = (np.c_[[*values.values()]] - means) / sds
    for used in ([0, 1, 2], [1, 2]):
        normal = stats.multivariate_normal(cov=matrix[np.ix_(used, used)])
        expected = normal.pdf(scores[used].T) / sds[used].prod(axis=0)
        measured = dict([*values.items()][used[0] :])
        ours = Posterior(landscape, Specimen("a", measured, own)).to_xarray()[0]
        np.testing.assert_allclose(ours, expected / expected.sum(), rtol=1e-10)


def test_the_copula_keeps_the_forests_margin():
    likelihood = Likelihood(
        ("sr87_sr86", "o"), (Tissue(),) * 2, np.array([[1, 0.7], [0.7, 1]]), (STRONTIUM, OXYGEN)
    )
    oxygen = np.linspace(-9, 9, 721)
    codes = encode(np.tile(SKEWED[:, None], len(oxygen)), STRONTIUM)
    layers = [Quantiles.of(codes, STRONTIUM), Normal.of(oxygen, np.ones_like(oxygen))]
    logs = likelihood.evaluate(layers, Specimen("a", {"sr87_sr86": 0.712, "o": 0})).logs
    margin = np.exp(evaluate(SKEWED, [0.712])[0][0])
    assert np.trapezoid(np.exp(logs), oxygen) == pytest.approx(margin, rel=1e-6)
    # A high ratio goes with oxygen above the cell's mean.
    assert oxygen[logs.argmax()] < -0.5


@pytest.mark.parametrize(
    ("names", "stated"),
    [
        ("ab", 1.0),
        ("a", 0.5),
        ("abc", 0.5),
        ("ab", {("a", "c"): 0.1}),
        ("abc", {("a", "b"): 0.9, ("a", "c"): 0.9, ("b", "c"): -0.9}),
    ],
)
def test_impossible_correlations(names, stated):
    with pytest.raises(IsoscapeError, match="correlation"):
        correlation_matrix(list(names), stated)


def test_a_tissue_calibration_is_recovered():
    random = np.random.default_rng(3)
    means = random.uniform(-15, -3, 4000)
    values = 22 + 0.7 * random.normal(means, 1) + random.normal(0, np.hypot(0.5, 0.2), 4000)
    fitted = Tissue.fit(values, means, map_sds=1, sds=0.2)
    np.testing.assert_allclose(
        [fitted.intercept, fitted.slope, fitted.sd], [22, 0.7, 0.5], rtol=0.05
    )
    with pytest.raises(IsoscapeError, match="three or more"):
        Tissue.fit([1, 2], [1, 2])


@pytest.mark.parametrize("value", [0.68, 0.7085, 0.70901, 0.7092, 0.712, 0.76])
def test_one_isotopes_fit_is_the_chi_square_tests_in_either_tail(value):
    likelihood = Likelihood(("sr87_sr86",), (Tissue(),), np.eye(1), (STRONTIUM,))
    cells = SKEWED[:, None] + np.linspace(-0.004, 0.004, 101)
    layers, barred = [Quantiles.of(encode(cells, STRONTIUM), STRONTIUM)], np.arange(101) % 3 == 0
    logs, misfits = likelihood.evaluate(layers, sr(value))
    p, fit = stats.chi2.sf(misfits, 1) * ~barred, likelihood.fit(layers, [sr(value)], 0.05, barred)
    assert (fit.logs == logs).all()
    assert (fit.fitting == (p >= 0.05)).all()
    assert fit.best_p == pytest.approx(p.max(), rel=1e-5, abs=0)


@pytest.mark.parametrize("tile", [7, 512])
@pytest.mark.parametrize("most_unsampled", [0, 10**6])
def test_a_builds_equal_cells_tie_in_any_chunks(build, monkeypatch, tile, most_unsampled):
    monkeypatch.setattr("isoscape.assignment.landscape.reading.TILE", tile)
    monkeypatch.setattr("isoscape.assignment.inference.posterior._MOST_UNSAMPLED", most_unsampled)
    kinds = np.random.default_rng(0).integers(9, size=(23, 37))
    landscape = open_landscape(build(SKEWED[:, None, None] + 0.0005 * kinds), area_weights=False)
    posterior = Posterior(landscape, sr(0.7113))
    logs = np.array([evaluate(SKEWED + 0.0005 * it, [0.7113])[0][0] for it in range(9)])[kinds]
    expected = np.exp(logs) / np.exp(logs).sum()
    np.testing.assert_allclose(posterior.to_xarray(), expected, rtol=1e-6)
    for level in (0.1, 0.5, 0.9, 1):
        region = posterior.region(level)
        within = logs >= max(it for it in np.unique(logs) if expected[logs < it].sum() <= 1 - level)
        assert (mosaic(landscape.grid, posterior.inside(region), "inside") == within).all()
        assert region.probability == pytest.approx(expected[within].sum())
