import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from isoscape import IsoscapeError
from isoscape.unmix import read_fingerprints
from isoscape.unmix.data.cells import censored_normal, fill_non_detects

ROWS = """Sample,Class,Al,Cs,D50
b1,Bank,10,1,40
b2,Bank,12,2,42
b3,Bank,17,3,44
f1,Field,30,7,20
f2,Field,34,9,22
f3,Field,35,8,
t1,Target,20,5,15
t2,Target,22,6,17
"""


def table(text=ROWS, **columns):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False).assign(**columns)


@pytest.mark.parametrize("cell", ["", "-9999", "-999.9", "-99", "99999", "lost", "n.d."])
def test_a_gap_costs_its_cell(cell):
    data = read_fingerprints(table(ROWS.replace("35,8", f"35,{cell}").replace("22,6", "22,")))
    assert (data.means.loc["Field", "Cs"], data.sds.loc["Field", "Cs"]) == (8, 2**0.5)
    assert data.measured_counts().loc["Field"].tolist() == [3, 2]
    assert data.targets["Cs"].isna().tolist() == [False, True]
    assert f"Cs in row 6{cell and f' ({cell})'}, row 8" in data.notes[0]
    assert data.with_samples(data.samples * 2).sds.loc["Field", "Cs"] == pytest.approx(8**0.5)


@pytest.mark.parametrize(
    ("cell", "limit"),
    [("<0.9", 0.9), ('"< 0,9"', 0.9), ("<LOD (0.9)", 0.9), ("b.d.l.", 2), ("ND", 2)],
)
def test_a_non_detect_lies_below_its_limit(cell, limit):
    data = read_fingerprints(table(ROWS.replace("10,1", f"10,{cell}")))
    assert data.sample_limits["Cs"].dropna().to_dict() == {("Bank", "b1"): limit}
    assert 0 < data.samples.loc[("Bank", "b1"), "Cs"] < limit


def test_a_targets_non_detect_is_as_uncertain_as_its_limit():
    data = read_fingerprints(table(ROWS.replace("20,5", "20,<3"))).with_errors("1%")
    assert (data.target_limits.loc["t1", "Cs"], data.targets.loc["t1", "Cs"]) == (3, 1.5)
    assert data.target_errors["Cs"].tolist() == pytest.approx([stats.uniform(0, 3).std(), 0.06])


def test_filled_non_detects_keep_a_simulated_sources_mean_and_spread():
    truth = np.random.default_rng(0).lognormal(0, 0.6, 200)
    seen = truth > 0.9
    logs, limits = np.log(truth[seen]), np.full((~seen).sum(), np.log(0.9))
    expected = stats.norm.fit(stats.CensoredData(logs, left=limits))
    assert censored_normal(logs, limits) == pytest.approx(expected, abs=1e-3)
    index = pd.MultiIndex.from_product([["Bank"], range(200)], names=["source", "sample"])
    frames = (np.where(seen, truth, np.nan), np.where(seen, np.nan, 0.9))
    filled = fill_non_detects(*(pd.DataFrame({"Cs": it}, index) for it in frames))["Cs"]
    assert (filled.mean(), filled.std(ddof=0)) == pytest.approx(
        (truth.mean(), truth.std()), rel=0.03
    )


def test_a_grain_size_is_a_covariate_and_a_tracer_only_if_asked_for():
    data = read_fingerprints(table(TOC=range(1, 9), X=range(8), Y=range(8)), exclude=["al"])
    assert data.tracers == ["Cs", "TOC"]
    assert data.properties == {"size": ("D50",), "organic": ("TOC",)}
    sources, targets = data.covariate("d50")
    assert (sources["Bank"].tolist(), targets.tolist()) == ([40, 42, 44], [15, 17])
    assert data.with_tracers(["Cs", "D50"]).means["D50"].tolist() == [42, 21]
    with pytest.raises(IsoscapeError, match="no column 'Ca'"):
        read_fingerprints(table(), exclude="Ca")


def test_what_describes_a_tracer_or_a_sample_is_no_tracer():
    others = ["Al_min", "Al max", "Cs_var", "n_Al", "LOD Cs", "D63", "Mud %", "N°", "yr BP", "Trap"]
    tracers = ["N", "N_min", "C", "C_N"]
    frame = table(**dict.fromkeys([*others, *tracers], range(3, 11)))
    data = read_fingerprints(frame.rename_axis("X"))
    assert data.tracers == ["Al", "Cs", *tracers]
    assert data.left_out["Al max"] == "its heading names a statistic of Al"


def test_a_row_of_units_outlasts_a_filter():
    text = ROWS.replace("D50\n", "Al SD\n,,ppm,ppm,%\n")
    data = read_fingerprints(table(text, Year=["", *[2020] * 8]), where={"Year": "2020"})
    assert data.target_errors["Al"].tolist() == pytest.approx([20 * 0.15, 22 * 0.17])


def test_a_row_of_units_settles_an_errors_unit():
    frame = table(ROWS.replace("b1,", ",,mg/kg,Bq/kg,µm\nb1,"), Al_SD=["%", *"55555555"])
    data = read_fingerprints(frame.assign(Fe="5.2 ± 0.3"))
    assert data.target_errors["Al"].tolist() == pytest.approx([1, 1.1])
    assert "with no measurement are left out: row 1" in data.notes[0]
    assert "more than a number" in data.left_out["Fe"]


@pytest.mark.parametrize("in_a_row", [True, False])
def test_sheets_in_unlike_units_are_not_pooled(tmp_path, in_a_row):
    frame = table().assign(Zn=range(11, 19))
    with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
        for name, own in frame.groupby("Class"):
            own, unit = own.drop(columns="Class"), "%" if name == "Bank" else "mg/kg"
            if in_a_row:
                own = pd.concat([pd.DataFrame({"Al": ["%"], "Zn": [unit]}), own])[list(own)]
            else:
                own = own.rename(columns={"Zn": f"Zn ({unit})"})
            own.to_excel(writer, sheet_name=name, index=False)
    data = read_fingerprints(tmp_path / "book.xlsx")
    assert list(data.targets) == list(read_fingerprints(table()).targets)
    assert data.columns["how"].str.contains("unlike units on the sheets 'Bank' and 'Field'").any()


def test_a_bare_error_may_repeat_its_tracers_unit():
    frame = table().assign(**{"137Cs (Bq/kg)": range(11, 19), "± (Bq/kg)": 0.5})
    assert read_fingerprints(frame).target_errors["137Cs (Bq/kg)"].tolist() == [0.5, 0.5]


def test_numbered_targets():
    frame = table(ROWS.replace("t1,Target", "t1,Target 1").replace("t2,Target", "t2,target_2"))
    assert list(read_fingerprints(frame).targets.index) == ["t1", "t2"]


@pytest.mark.parametrize("sheets", [["Bank", "Field", "Target"], ["Sources", "Target"]])
def test_sources_and_targets_on_sheets_of_their_own(tmp_path, sheets):
    frame = table()
    with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
        for name in sheets:
            own = frame[frame["Class"] == name].drop(columns="Class")
            if name == "Bank":
                own.loc[9] = ["Mean", "13", "2", "42"]
            (frame[:6] if name == "Sources" else own).to_excel(writer, sheet_name=name, index=False)
    data = read_fingerprints(tmp_path / "book.xlsx")
    pd.testing.assert_frame_equal(data.samples, read_fingerprints(frame).samples)
    assert list(data.targets.index) == ["t1", "t2"]


def test_size_fractions_are_not_pooled_unasked(tmp_path):
    fine, coarse = table(Fraction="<63 µm"), table(Fraction=">63 µm", Al="1")
    both = pd.concat([fine, coarse])
    with pytest.raises(IsoscapeError, match=r"holds the fractions <63 µm, >63 µm.*where"):
        read_fingerprints(both)
    assert read_fingerprints(both, where={"fraction": "<63um"}).means["Al"].tolist() == [13, 33]
    with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
        fine.to_excel(writer, sheet_name="fine", index=False)
        coarse.to_excel(writer, sheet_name="coarse", index=False)
    with pytest.raises(IsoscapeError, match="data on the sheets 'fine', 'coarse'"):
        read_fingerprints(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    "text",
    [
        "id,Al,DAl,n\nBank,10,3,9\nField,30,6,9\nMix,20,0,1",
        "Class,Al,Al SE,n\nBank,10,1,9\nField,30,2,9\nMix,20,,",
        "Class,Al,u_Al,n\nBank,10,3,9\nField,30,6,9\nMix,20,,",
        "Class,Al,AlRSD,n\nBank,10,30,9\nField,30,20,9\nMix,20,,",
        "Class,Al,Al 95% CI,n\nBank,10,2.306,9\nField,30,4.612,9\nMix,20,,",
        "Class,C18:2,C18:2 SD,n\nBank,10,3,9\nField,30,6,9\nMix,20,,",
        "Class,SE,SD,AL,SD,n\nBank,10,3,1,1,9\nField,30,6,1,1,9\nMix,20,,1,,",
    ],
)
def test_summaries_give_the_spread_of_their_samples(tmp_path, text):
    (tmp_path / "s.csv").write_text(text)
    sds = read_fingerprints(tmp_path / "s.csv").sds.iloc[:, 0]
    assert sds.to_dict() == pytest.approx({"Bank": 3, "Field": 6}, rel=1e-4)


@pytest.mark.parametrize(
    ("ratio", "columns", "weight"),
    [
        ("d13C_C24", ["TOC", "C26", "C24"], "C24"),
        ("δ13C C18:1", ["C18:0", "C18:1 (µg/g)"], "C18:1 (µg/g)"),
        ("d13C_C24", ["TOC"], None),
        ("d13C", ["C_N", "C_star_D65", "%C"], "%C"),
        ("d13Corg", ["TC", "TOC"], "TOC"),
        ("87/86Sr", ["Sr.Ca"], None),
        ("87Sr/86Sr leach", ["Sr residue", "Sr leach"], "Sr leach"),
        ("C13", ["C12", "TOC"], None),
        ("87Sr/86Sr", ["Sr log", "88Sr"], "88Sr"),
        ("206Pb/207Pb", ["Pb (Bq/kg)", "Pbppm"], "Pbppm"),
        ("δ56Fe", ["Fe2O3"], "Fe2O3"),
        ("C24_13C", ["TOC", "C24"], "C24"),
        ("d13C palmitic", ["TOC"], None),
    ],
)
def test_a_ratio_is_weighted_by_its_own_concentration(ratio, columns, weight):
    amounts = {name: at + 1 for at, name in enumerate(columns)}
    data = read_fingerprints(table(**{ratio: 0.71}, **amounts))
    assert data.with_tracers([ratio]).weights().ravel().tolist() == [amounts.get(weight, 1)] * 2
    assert data.ratios == [ratio] * bool(weight)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            {"d13C": -25, "TOC": 2, "TC": 3},
            "'TOC' and 'TC' could both be the concentration.*ratios=",
        ),
        ({"87Sr/86Sr": [0.71] * 7 + [7.1]}, r"row 8.*'7\.1' cannot be this isotope ratio"),
        ({"Al SD (%)": 2}, "may be the unit of the value, or a share"),
        ({"Al RSD": 0.05}, "unlikely to be in per cent"),
        ({"Al_SD": 2, "Al_2SD": 2}, "could both be the error of Al"),
    ],
)
def test_what_is_unclear_is_refused(columns, message):
    with pytest.raises(IsoscapeError, match=message):
        read_fingerprints(table(**columns))


def test_sources_by_site_are_kept_apart_and_pool_as_their_samples_do():
    samples = pd.DataFrame({"Source": ["Bank", "Field"] * 6, "Site": [1] * 4 + [2] * 8})
    samples["Al"] = np.random.default_rng(0).normal(50, 5, 12)
    means = samples.groupby(["Source", "Site"])["Al"].agg(MeanAl="mean", SDAl="std", n="size")
    targets = pd.DataFrame({"Al": [48, 50, 52], "Site": [2, 1, 2]})
    with pytest.raises(IsoscapeError, match="sources_by='Site'"):
        read_fingerprints(targets, sources=means)
    for sources in (samples, means):
        data = read_fingerprints(targets, sources=sources, sources_by="site")
        assert data.sds["Al"].tolist() == pytest.approx(
            samples.groupby("Source")["Al"].std().tolist()
        )
        second = data.with_tracers(["Al"]).by_site()["2"]
        assert second.means["Al"].tolist() == pytest.approx(
            means.xs(2, level="Site")["MeanAl"].tolist()
        )
        assert second.targets["Al"].tolist() == [48, 52]
    with pytest.raises(IsoscapeError, match="no Bank where Site is '3'"):
        read_fingerprints(targets.assign(Site=3), sources=means, sources_by="Site")


@pytest.mark.parametrize(
    ("name", "sources_by", "targets", "sites"), [("wolves", "Region", 66, 3), ("lake", None, 21, 1)]
)
def test_mixsiars_examples_are_read_as_saved(shared, name, sources_by, targets, sites):
    files = {it: shared / f"data/sediment/{name}_{it}.csv" for it in ("sources", "discrimination")}
    data = read_fingerprints(
        shared / f"data/sediment/{name}_consumer.csv", **files, sources_by=sources_by
    )
    assert (data.tracers, len(data.targets), len(data.by_site())) == (
        ["d13C", "d15N"],
        targets,
        sites,
    )
    assert data.offsets.shape == (3, 2)
