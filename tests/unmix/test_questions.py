import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

from isoscape import IsoscapeError, unmix
from isoscape.cli.unmix import app
from isoscape.unmix.inference.regression import regression_of
from isoscape.unmix.questions import read_weights
from isoscape.unmix.report import average_table
from tests.unmix.surveys import SOURCES, TRACERS, survey

QUICK = unmix.Sampling(draws=500)
SHARES = np.array([[0.6, 0.3, 0.1], [0.2, 0.2, 0.6], [0.5, 0.1, 0.4], [0.1, 0.5, 0.4]])
LOADS = np.array([5.0, 1, 0, 2])


@pytest.fixture(scope="module")
def table():
    return survey(SHARES, np.random.default_rng(0), Load=LOADS, Season=["wet", "dry"] * 2)


def known(shares=SHARES):
    return pd.DataFrame(shares, columns=SOURCES).assign(sample=["T1", "T2", "T3", "T4"])


def test_known_mixtures_are_no_part_of_the_average(table):
    result = unmix.fit(table, tracers=TRACERS, known=known()[:3], sampling=QUICK)
    last = result.shares.query("sample == 'T4'")["mean"]
    assert average_table(result)["mean share"].tolist() == [f"{share:.0%}" for share in last]


def test_the_command_answers_from_its_draws(table, tmp_path):
    table.to_csv(tmp_path / "table.csv", index=False)
    known(100 * SHARES).iloc[::-1].to_csv(tmp_path / "known.csv", index=False)
    options = [
        "--weight",
        "load",
        "--by",
        "Season",
        "--combine",
        "Surface=Crop+forest",
        "--figures",
        "pdf",
    ]
    files = [str(tmp_path / "table.csv"), "--known", str(tmp_path / "known.csv")]
    out = tmp_path / "out"
    CliRunner().invoke(app, ["fit", *files, *options, "-o", str(out)], catch_exceptions=False)
    shares, groups, scores = (pd.read_csv(out / f"{x}.csv") for x in ("shares", "groups", "scores"))
    with xr.open_dataset(out / "draws.nc") as draws:
        surface = draws["share"].sel(source=["Crop", "Forest"]).sum("source")
        lower = surface.quantile(0.025, ["chain", "draw"])
    np.testing.assert_allclose(shares.query("source == 'Surface'")["q2.5"], lower, rtol=1e-6)
    means, medians = (shares[x].to_numpy().reshape(4, 4) for x in ("mean", "q50"))
    weighted = groups.set_index("sample")["mean"]
    np.testing.assert_allclose(weighted["weighted by Load"], LOADS @ means / 8, rtol=1e-6)
    np.testing.assert_allclose(weighted["Season=wet, weighted by Load"], means[0], rtol=1e-6)
    errors = np.sqrt(((medians[:, :3] - SHARES) ** 2).mean(axis=0))
    np.testing.assert_allclose(scores["RMSE"][:3], errors, rtol=1e-5)
    assert list(scores["source"]) == [*SOURCES, "Surface", "all"]
    listed = pd.read_csv(out / "columns.csv").query("table == 'known.csv'")
    assert listed.loc[listed["role"] == "known share", "column"].tolist() == list(SOURCES)
    assert b"/CIDFontType2" in (out / "figures/effects.pdf").read_bytes()  # journals refuse Type 3
    assert "a fixed effect of Season" in (out / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"combine": {"Top": "Crop+Grass"}}, "two or more of Bank, Crop, Forest"),
        ({"combine": {"bank": ["Crop", "Forest"]}}, "already a source"),
        ({"weight": "Season"}, "no numbers under 'Season'"),
        ({"known": known().drop(columns="Crop")}, "no column for the source Crop"),
        ({"known": known().replace("T3", "T9")}, "'T9' is no target"),
        ({"known": known().replace(0.3, 0.5)}, "'T1' has shares that do not sum to 1"),
        ({"figures": "gif"}, "one of pdf, svg, png"),
    ],
)
def test_bad_questions_are_refused_before_sampling(table, options, message):
    with pytest.raises(IsoscapeError, match=message):
        unmix.fit(table, **options)


def test_a_laboratorys_own_groups_are_no_sources(table):
    own = table.iloc[:4].assign(
        Class=["QC", "QC", "Lab mixtures", "Lab mixtures"], Sample=[*"abcd"]
    )
    both = pd.concat([table.replace("Target", "Suspended sediment"), own], ignore_index=True)
    river, mixed = (unmix.read_fingerprints(both, target=x) for x in (None, "Lab mixtures"))
    assert river.sources == mixed.sources == SOURCES
    assert (len(river.targets), list(mixed.targets.index)) == (4, ["c", "d"])
    assert "4 rows are left out: QC, Lab mixtures" in river.notes[0]


def test_a_column_is_found_without_its_unit(table):
    data = unmix.read_fingerprints(table.rename(columns={"Load": "Load (t)"}))
    assert list(data.detail_numbers("load")) == list(LOADS)


def test_twin_sources_are_named_and_distinct_ones_are_not(table):
    assert unmix.fit(table, sampling=QUICK).limits == []
    twins = table.assign(Class=table["Class"].mask(table.index < 7, "Gully"))
    (note,) = unmix.fit(twins, tracers=TRACERS, sampling=QUICK).limits
    assert "do not separate Bank from Gully" in note


def test_a_posterior_that_is_its_prior_is_named():
    table = survey(SHARES, np.random.default_rng(0), spread=3, blend=1)
    limits = unmix.fit(table, tracers=["K", "Mg"], model="M4", sampling=QUICK).limits
    assert "hardly narrower than the prior" in limits[-1]


def test_known_mixtures_are_no_part_of_effects_or_weighted_means():
    shares = np.array([[0.1, 0.8, 0.1]] * 4 + [[0.9, 0.05, 0.05]] * 2)
    seasons = ["wet", "dry", "wet", "dry", "wet", None]
    table = survey(shares, np.random.default_rng(0), Load=[1, 1, 1, 1, 9, None], Season=seasons)
    made = pd.DataFrame(shares[4:], columns=SOURCES).assign(sample=["T5", "T6"])
    result = unmix.fit(table, known=made, by="Season", weight="Load", sampling=QUICK)
    assert result.groups.query("source == 'Bank'")["mean"].between(0.03, 0.17).all()
    assert not any("for want of" in note for note in result.notes)


def test_a_fit_shows_its_progress_within_one_block_of_targets(table):
    seen = []
    unmix.fit(table, sampling=QUICK, progress=lambda *step: seen.append(step))
    parts = [done / total for stage, done, total in seen if stage == "Sampling"]
    assert parts == sorted(parts)
    assert len(set(parts)) > 10
    assert parts[-1] == 1


@pytest.mark.parametrize("question", ["weight", "covariate"])
@pytest.mark.parametrize("cell", ["1200 t", ">900", "1,2OO"])
def test_a_mistyped_number_is_no_gap(question, cell):
    table = survey(SHARES, np.random.default_rng(0), Load=["1", "2", "3", cell])
    with pytest.raises(IsoscapeError, match=f"Load is '{cell}' for T4"):
        unmix.fit(table, **{question: "Load"})


@pytest.mark.parametrize("cell", ["", "NA", "-", "not measured"])
def test_a_word_for_no_value_is_a_gap(cell):
    table = survey(SHARES, np.random.default_rng(0), Load=["1", "2", "3", cell])
    weights, notes = read_weights(unmix.read_fingerprints(table), "Load", ())
    assert list(weights) == [1, 2, 3]
    assert notes == ("Left out of the weighted mean, for want of Load: T4.",)


def test_any_word_is_a_level():
    table = survey(SHARES, np.random.default_rng(0), Region=["NA", "EU", "unknown", "?"])
    regression = regression_of(unmix.read_fingerprints(table), by="Region")
    assert regression.groups == ["Region=EU", "Region=NA", "Region=unknown"]
    assert regression.notes[0].endswith("for want of Region: T4.")
    assert regression.notes[1].startswith("Region=NA is taken as a level")


@pytest.mark.filterwarnings("ignore:Outside the sources")
@pytest.mark.parametrize("factors", [1, [1, 1, 1, 5, 1, 4]])
def test_a_known_share_of_an_unsampled_source_is_scored(table, factors):
    table, parts = table.copy(), np.array([0.4, 0, 0, 0])
    table.loc[table["Sample"] == "T1", TRACERS] *= factors
    truth = known(SHARES * (1 - parts[:, None])).assign(Unsampled=parts)
    result = unmix.fit(table, known=truth, sampling=QUICK)
    found = result.shares.query("source == 'Unsampled'")["q50"].sum()
    assert result.scores.set_index("source")["ME"]["Unsampled"] == pytest.approx((found - 0.4) / 4)
