"""Individuals, their stays and their maps. All series are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import isoscape
from isoscape import IsoscapeError
from isoscape.assignment import Questions
from isoscape.assignment.locality.series import split
from isoscape.assignment.reporting.findings import findings
from isoscape.isotopes import STRONTIUM

SR = "sr87_sr86"
PIGS = pd.DataFrame({SR: [0.7082, 0.7084, 0.7085, 0.7087]})


def noise(random, count, sd=0.00015, alike=0.7):
    return signal.lfilter([np.sqrt(1 - alike**2)], [1, -alike], random.normal(0, sd, count + 50))[
        50:
    ]


def edges(values):
    return split(np.asarray(values), np.zeros(len(values)), STRONTIUM).edges


@pytest.mark.parametrize("count", [8, 25, 120])
@pytest.mark.parametrize("level", [0.7075, 0.713])
def test_steady_animals_stay_and_shifts_are_found(count, level):
    random, step = np.random.default_rng(count), 0.001 * (np.arange(count) >= count // 2)
    steady = [edges(level + noise(random, count)) for _ in range(100)]
    moved = [edges(level + step + noise(random, count)) for _ in range(100)]
    assert sum(len(it) > 2 for it in steady) <= 5
    assert sum(count // 2 in it for it in moved) >= 90


def test_a_spike_is_no_stay_but_a_summer_away_is():
    values = 0.709 + noise(np.random.default_rng(0), 60, 0.0001)
    assert edges(values + 0.004 * (np.arange(60) == 30)) == [0, 60]
    assert edges(values + 0.001 * (np.arange(60) // 20 == 1)) == [0, 20, 40, 60]
    assert len(edges(values + np.linspace(0, 0.003, 60))) > 2


def test_two_teeth_differ_as_two_samples_of_one_place_do():
    found = split(np.array([0.7075, 0.7095]), np.zeros(2), STRONTIUM)
    assert found.p == pytest.approx(2 * stats.t.sf(0.002 / (0.19 * 0.002), 2))


def molars():
    rows = [
        ("SK1", "M3", 0.7086),
        ("sk1", "M1", 0.7084),
        ("SK2", "M3", 0.7085),
        ("SK2", "M1", 0.7135),
    ]
    rows += [("SK3", "M1", 0.7160), ("SK3", "M3", 0.7161), ("SK4", "M2", 0.7085)]
    return pd.DataFrame(rows, columns=["individual", "tooth", SR]).assign(sex=[*"FFMMFFM"])


def test_molars_are_counted_as_people_unasked(tmp_path):
    found = isoscape.local(molars(), tmp_path, baseline=PIGS, by="sex", figures="svg")
    people = found.individuals.set_index("individual")
    assert people["moved"].tolist() == [False, True, False, False]
    assert people["local"].eq("not local").tolist() == [False, True, True, False]
    assert people["sex"].tolist() == [*"FMFM"]
    stays = found.stays.query("individual == 'SK2'")[["first", "last", "mean", "local"]]
    assert stays.values.tolist() == [
        ["M1", "M1", 0.7135, "not local"],
        ["M3", "M3", 0.7085, "compatible"],
    ]
    assert found.counts[["tested", "not_local"]].values.tolist() == [[2, 1], [2, 1]]
    assert "SK2 moved between M1 and M3: not local, then compatible." in found.findings
    assert "SK2: moved" in (tmp_path / "figures/profiles.svg").read_text("utf-8")


def test_namesakes_at_two_sites_are_two_individuals(tmp_path):
    teeth = pd.concat([molars().assign(site=it) for it in "AB"])
    baseline = pd.concat([PIGS.assign(site=it) for it in "AB"])
    assert len(isoscape.local(teeth, tmp_path, baseline=baseline).individuals) == 8


@pytest.mark.parametrize(
    "steps",
    [
        ["2", "9.5", "10"],
        ["S2", "S9", "S10"],
        ["LLM1", "P4", "upper M3"],
        ["dm2", "C", "M2"],
        ["2019-12-01", "2020-01-05", "2020-02-01"],
    ],
)
def test_steps_are_ordered_by_what_they_mean(tmp_path, steps):
    teeth = pd.DataFrame({"step": steps, SR: [0.7085, 0.7085, 0.714]}).iloc[[2, 0, 1]]
    stays = isoscape.local(teeth, tmp_path, baseline=PIGS, order="step").stays
    assert stays[["first", "last"]].values.tolist() == [steps[:2], [steps[2]] * 2]


def test_two_teeth_of_one_animal_are_not_interleaved(tmp_path):
    teeth = pd.DataFrame(
        {"tooth": ["M2", "M3"] * 6, "mm": np.arange(12) // 2, SR: [0.7085, 0.712] * 6}
    )
    stays = isoscape.local(
        teeth.assign(sheep="A"), tmp_path, baseline=PIGS, individual="sheep", order="mm"
    ).stays
    assert stays[["first", "last"]].values.tolist() == [["M2 0", "M2 5"], ["M3 0", "M3 5"]]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([1, 2, None, 4], "row 3.*gives no order"),
        ([1, 2, "x", 4], "'x' is no number"),
        ([1, 2, 1, 2], "several individuals"),
    ],
)
def test_an_unclear_order_is_refused(tmp_path, steps, message):
    with pytest.raises(IsoscapeError, match=message):
        isoscape.local(pd.DataFrame({"mm": steps, SR: 0.709}), tmp_path, baseline=PIGS, order="mm")


def test_a_series_is_mapped_by_its_stays(isoscape_file, tmp_path):
    values = np.repeat([0.708, 0.715], 20) + noise(np.random.default_rng(0), 40)
    tusk = pd.DataFrame({"animal": "<Kik>", "cm": range(40), SR: values}).sample(
        frac=1, random_state=0
    )
    result = isoscape.assign(isoscape_file, tusk, tmp_path / "a", individual="animal", order="cm")
    assert result.stays["mean"].tolist() == pytest.approx([values[:20].mean(), values[20:].mean()])
    written = sorted(it.relative_to(tmp_path / "a").as_posix() for it in tmp_path.glob("a/*/*.tif"))
    assert written == result.stays["file"].tolist()
    means = result.stays[["mean"]].rename(columns={"mean": SR})
    alone = isoscape.assign(isoscape_file, means, tmp_path / "b", maps=0).summary
    np.testing.assert_allclose(result.stays["region_km2"], alone["region_km2"])
    assert "<Kik>" not in (tmp_path / "a/report.html").read_text("utf-8")


def test_a_group_of_one_persons_teeth_names_them_apart(isoscape_file, tmp_path):
    teeth, joint = (
        molars().assign(individual=lambda it: it["individual"].str.upper(), lon=4, lat=50),
        Questions(joint=True),
    )
    result = isoscape.assign(
        isoscape_file, teeth, tmp_path, group="individual", questions=joint, maps=0
    )
    assert result.joint["stand_out"][1] == "SK2, M3; SK2, M1"
    assert "of 4 individuals with 7 samples" in " ".join(findings(result))


def test_the_mammoth_is_one_animal(shared, tmp_path):
    data = shared / "data/isoscapes"
    found = isoscape.local(data / "isotope_data.csv", tmp_path, baseline=PIGS, order="d")
    assert found.individuals[["samples", "moved"]].values.tolist() == [[1133, True]]
    assert found.stays["samples"].sum() == 1133
    assert 5 < len(found.stays) < 50


def test_a_second_tooth_hides_no_newcomer_and_makes_none(tmp_path):
    ratios = [0.7098, 0.7084, 0.7105, 0.7091, 0.7093, 0.7085]
    teeth = pd.DataFrame(
        {"burial": [*"AABBCC"], "tooth": ["M1", "M3"] * 3, SR: ratios, "sex": ["F", ""] * 3}
    )
    found = isoscape.local(teeth, tmp_path, baseline=PIGS, by="sex")
    people, alone = found.individuals, found.verdicts["local_p"]
    assert (people["moved"].any(), alone[4] < 0.05) == (False, True)
    assert people["local"].tolist() == ["not local", "not local", "compatible"]
    assert people["local_p"][0] == pytest.approx(1 - (1 - alone[0]) ** 2)
    text = " ".join(found.findings)
    assert "prove a move: 'A, M1', 'B, M1'" in text
    assert "allowed for: 'C, M1'" in text
    assert "throughout" not in text
    assert found.counts[["sex", "tested", "not_local"]].values.tolist() == [["F", 3, 2]]


def test_enamel_and_dentine_are_no_lifes_history(tmp_path):
    teeth = pd.DataFrame({"skeleton": "A", "tissue": ["Enamel", "dentine"], SR: [0.712, 0.7085]})
    with pytest.warns(isoscape.IsoscapeWarning, match="each row is counted by itself"):
        found = isoscape.local(teeth, tmp_path / "a", baseline=PIGS)
    assert (found.individuals.empty, "ids repeat" in " ".join(found.findings)) == (True, True)
    with pytest.raises(IsoscapeError, match="enamel beside dentine"):
        isoscape.local(teeth, tmp_path / "b", baseline=PIGS, individual="skeleton")
    assert isoscape.local(teeth, tmp_path / "b", baseline=PIGS, order="tissue").individuals[
        "moved"
    ][0]


@pytest.mark.parametrize(
    ("heading", "order"), [("Distance from ERJ (mm)",) * 2, ("mm", "mm=falling")]
)
def test_a_distance_from_the_root_runs_against_time(tmp_path, heading, order):
    steps = {"tooth": np.repeat([47, 38], 6), heading: [*range(6)] * 2}
    teeth = pd.DataFrame(
        steps | {"individual": "A", SR: np.repeat([0.712, 0.7085, 0.712], [3, 3, 6])}
    )
    stays = isoscape.local(teeth, tmp_path, baseline=PIGS, order=order).stays
    assert stays[["first", "last"]].values.tolist() == [["47 5", "47 3"], ["47 2", "38 0"]]
