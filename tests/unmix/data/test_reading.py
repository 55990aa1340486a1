import io

import numpy as np
import pandas as pd
import pytest

from isoscape import IsoscapeError
from isoscape.unmix import read_fingerprints

ROWS = """Sample,Class,Depth,Al,N,Al_SD
t1,Target,5,3,30,0.1
t2,Target,15,4,20,0.3
b1,Bank,,1,10,
b2,Bank,,3,14,
f1,Field,,5,40,
f2,Field,,9,44,
"""


def table(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def test_a_row_per_sample():
    data = read_fingerprints(table(ROWS))
    assert data.means.to_dict("index") == {"Bank": {"Al": 2, "N": 12}, "Field": {"Al": 7, "N": 42}}
    assert data.sds.loc["Field", "Al"] == pytest.approx(8**0.5)
    assert data.targets.to_dict("index") == {"t1": {"Al": 3, "N": 30}, "t2": {"Al": 4, "N": 20}}
    assert list(data.target_errors["Al"]) == [0.1, 0.3]
    assert list(data.detail("depth")) == ["5", "15"]


def test_a_file_as_typed_reads_as_the_clean_one(tmp_path):
    typed = ROWS.replace(",", ";").replace(".", ",").replace("b2;Bank", "\nb2; bank ")
    (tmp_path / "typed.csv").write_text("My core\n\n" + typed.replace("t2;Target", "t2;TARGET"))
    data, clean = read_fingerprints(tmp_path / "typed.csv"), read_fingerprints(table(ROWS))
    pd.testing.assert_frame_equal(data.means, clean.means)
    pd.testing.assert_frame_equal(data.target_errors, clean.target_errors)


@pytest.mark.parametrize(
    "text",
    [
        "Class,Al,Al_SD,n\nField,7,2,12\nBank,2,1,10\nTarget,3,,",
        "id,sources,Al,DAl,n\n1,Field,7,2,12\n2,Bank,2,1,10\n3,M1,3,,",
        "ID,samples,mean_Al,sd_Al,n\n1,Field,7,2,12\n2,Bank,2,1,10\n3,Mixture,3,0,1",
        "Group,MeanAl,SDAl,N\nField,7,2,12\nBank,2,1,10\nMix,3,,",
        "group,statistic,n,Al\nField,mean,12,7\nBank,SD,10,1\nField,sd,12,2\nBank,Mean,10,2\n"
        "SPM,mean,1,3\nSPM,sd,1,0",
    ],
)
def test_every_layout_of_summaries(text):
    data = read_fingerprints(table(text))
    assert (data.sources, data.tracers, data.samples) == (["Bank", "Field"], ["Al"], None)
    assert [*data.means["Al"], *data.sds["Al"], *data.counts] == [2, 7, 1, 2, 10, 12]
    assert list(data.targets["Al"]) == [3]


def test_mixsiar_files_are_matched_by_name_not_by_order():
    data = read_fingerprints(
        table("Site,x,y\nup,1,2\ndown,3,4"),
        sources=table("Source,Meany,SDy,Meanx,SDx,Concx,n\nZ,9,1,8,1,0.3,5\nA,0,2,1,2,0.1,6"),
        discrimination=table("Source,Meanx,SDx,Meany,SDy\na,1,0.1,2,0.2\nZ,3,0.3,4,0.4"),
    )
    assert data.offsets.loc["Z"].to_dict() == {"x": 3, "y": 4}
    # x: (0.1 * 2 + 0.3 * 11) / 0.4; y: (2 + 13) / 2
    assert data.with_tracers("xy").mix(np.array([0.5, 0.5])) == pytest.approx([8.75, 7.5])


def test_fingr_metadata_gives_labels_but_no_tracers():
    whole = table(ROWS)
    metadata = whole[["Sample", "Class"]].assign(Slope=range(6)).iloc[::-1]
    data = read_fingerprints(whole.drop(columns="Class"), metadata=metadata)
    pd.testing.assert_frame_equal(data.means, read_fingerprints(whole).means)
    with pytest.raises(IsoscapeError, match=r"row 6: .* no row with the same Sample"):
        read_fingerprints(whole.drop(columns="Class"), metadata=metadata.iloc[1:])


@pytest.mark.parametrize(
    ("ratio", "element"), [("87Sr/86Sr", "Sr_mg.kg"), ("d13C", "TOC (%)"), ("δ15N", "TN")]
)
def test_a_ratio_finds_its_element(ratio, element):
    frame = table(ROWS).drop(columns="Al_SD").rename(columns={"Al": ratio, "N": element})
    frame[ratio] = "0.71" + frame[ratio]
    data = read_fingerprints(frame)
    assert data.with_tracers([ratio]).concentrations.to_dict("list") == {ratio: [12, 42]}
    assert element in data.notes[0]
    assert read_fingerprints(frame, ratios={ratio: None}).ratios == []


def test_a_named_ratio_keeps_step_with_the_samples():
    data = read_fingerprints(table(ROWS + "b3,Bank,,2,60,\n"), ratios={"al": "N"})
    assert data.concentrations.loc["Bank", "Al"] == 28
    assert data.with_samples(data.samples.iloc[:-1]).concentrations.loc["Bank", "Al"] == 12


def test_a_tracer_with_one_value_in_a_source_is_refused_by_name():
    data = read_fingerprints(table(ROWS.replace("3,14", "3,")))
    assert data.tracers == ["Al"]
    with pytest.raises(IsoscapeError, match="N cannot be a tracer: Bank has fewer than two values"):
        data.with_tracers(["Al", "N"])


def test_coordinates_are_no_tracers():
    data = read_fingerprints(table(ROWS).assign(Latitude=np.arange(6), Y=np.arange(6)))
    assert data.tracers == ["Al", "N", "Y"]
    assert list(data.left_out) == ["Latitude"]


def test_targets_with_one_name_stay_apart():
    data = read_fingerprints(table(ROWS.replace("t2", "t1")))
    assert list(data.targets.index) == ["t1 (row 1)", "t1 (row 2)"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS + "r1,Road,,1,1,", "the source Road has one sample"),
        (ROWS.replace("Field", "Bank"), "two sources or more"),
        (ROWS.replace("b2,Bank", "b2,"), "row 4: Class is empty"),
        (ROWS.replace("Target", "Core"), "give the keyword target one of Core, Bank, Field"),
        (ROWS.replace("Class", "Kind"), "the keyword group"),
        (ROWS.replace("0.3", "-0.3"), "row 2: the SD of Al is negative"),
        ("Class,Al,Al_SD\nA,1,1\nB,2,1\nTarget,1,", "a column n"),
        ("Class,Al,Al_SD,n\nA,1,1,1\nB,2,1,5\nTarget,1,,", "n of A"),
        ("Class,Al,Al_SD,n\nA,1,,4\nB,2,1,5\nTarget,1,,", "row 1 has no SD"),
        ("Class,Al,Al_SD,n\nA,1,1,4\nA,1,1,4\nB,2,1,5\nTarget,1,,", "A has 2 rows of means"),
    ],
)
def test_unusable_tables_are_refused_by_name(text, message):
    with pytest.raises(IsoscapeError, match=message):
        read_fingerprints(table(text))


def test_errors_can_be_stated():
    data = read_fingerprints(table(ROWS)).changed(target_errors=None)
    stated = data.with_errors({"al": 0.5, "N": "10%"}).target_errors
    assert stated.to_dict("list") == {"Al": [0.5, 0.5], "N": [3, 2]}
    assert list(data.with_errors("50%").target_errors["Al"]) == [1.5, 2]
    with pytest.raises(IsoscapeError, match="The error of Al"):
        data.with_errors({"Al": "-1"})


@pytest.mark.parametrize(
    ("name", "counts", "tracers", "targets", "ratios"),
    [
        ("hayama", [24, 22, 10], 24, 32, 0),
        ("hayama_full", [24, 22, 10], 31, 32, 0),
        ("Barues_3S", [35, 12, 12], 23, 1, 0),
        ("Raigani", [18, 14, 10], 34, 1, 0),
        ("blackwater_table2", [30] * 4, 8, 1, 0),
        ("example_isotopic_3s_raw", [10] * 3, 5, 1, 5),
        ("example_isotopic_3s_mean", [10] * 3, 5, 1, 5),
    ],
)
def test_the_peers_files_need_no_options(shared, name, counts, tracers, targets, ratios):
    data = read_fingerprints(shared / f"data/sediment/{name}.csv")
    assert list(data.counts) == counts
    assert (*data.targets.shape, len(data.ratios)) == (targets, tracers, ratios)
