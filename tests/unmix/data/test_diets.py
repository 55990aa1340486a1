import pandas as pd
import pytest

from isoscape import IsoscapeError
from isoscape.unmix import read_fingerprints


def summaries(means, sd):
    columns = {"meand13CPl": means[0], "meand15NPl": means[1], "SDd13CPl": sd, "SDd15NPl": sd}
    return pd.DataFrame({"Sources": ["Reed", "Maize"], **columns})


TARGETS = pd.DataFrame({"d13C_Pl": [-23.9, -23.7], "d15N_Pl": [6.6, 6.4], "Time": [1, 2]})
SOURCES, FACTORS = summaries([[-28, -14], [4, 9]], 0.5), summaries([[0, 0.5], [1, 2]], 0.1)
CONTENTS = pd.DataFrame({"Sources": ["Maize", "Reed"], "d13CPl": [40, 30], "d15NPl": [2, 3]})


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False)
    return path


@pytest.mark.parametrize("sheet", [None, "all"])
def test_simmrs_workbook_is_read_as_saved(tmp_path, sheet):
    sheets = {"Targets": TARGETS, "Sources": SOURCES, "TEFs": FACTORS, "ConcDep": CONTENTS}
    data = read_fingerprints(workbook(tmp_path / "geese.xlsx", **sheets), sheet=sheet)
    assert data.means.loc["Maize"].tolist() == [-14, 9]
    assert data.offsets.loc["Maize"].tolist() == [0.5, 2]
    assert data.concentrations.loc["Maize"].tolist() == [40, 2]
    assert data.targets.to_numpy().tolist() == [[-23.9, 6.6], [-23.7, 6.4]]
    assert any("no column n" in note for note in data.notes)


@pytest.mark.parametrize(
    "order", [[0, 1, 2, 3, 4], [0, 2, 1, 4, 3], [0, 1, 3, 2, 4], [0, 2, 1, 3, 4]]
)
def test_an_sd_may_name_only_its_isotope(tmp_path, order):
    def shortened(frame):
        return frame.rename(columns={"SDd13CPl": "SDd13C", "SDd15NPl": "SDd15N"}).iloc[:, order]

    sources, factors = shortened(SOURCES.assign(SDd15NPl=0.8)), shortened(FACTORS)
    sheets = {"Targets": TARGETS, "Sources": sources, "TEFs": factors, "ConcDep": CONTENTS}
    data = read_fingerprints(workbook(tmp_path / "geese.xlsx", **sheets))
    maize = [
        x.loc["Maize", ["d13CPl", "d15NPl"]].tolist() for x in (data.means, data.sds, data.offsets)
    ]
    assert maize == [[-14, 9], [0.5, 0.8], [0.5, 2]]
    saved = [name for sheet in sheets.values() for name in sheet]
    assert sorted(data.columns["column"]) == sorted(saved)


def test_a_mean_without_a_clear_sd_is_refused(tmp_path):
    path = workbook(tmp_path / "geese.xlsx", Targets=TARGETS, Sources=SOURCES.iloc[:, :4])
    with pytest.raises(IsoscapeError, match="no column is clearly the SD of 'meand15NPl'"):
        read_fingerprints(path)


def test_concentrations_may_be_laid_out_as_the_sources_are(tmp_path):
    sheets = {"Targets": TARGETS, "Sources": SOURCES, "ConcDep": summaries([[30, 40], [3, 2]], 0.1)}
    data = read_fingerprints(workbook(tmp_path / "geese.xlsx", **sheets))
    assert data.concentrations.loc["Maize"].tolist() == [40, 2]
    assert any("not SDd13CPl, SDd15NPl" in note for note in data.notes)


@pytest.mark.parametrize("sheet", [None, "all"])
def test_factors_on_a_sheet_of_another_name_are_never_taken_for_samples(tmp_path, sheet):
    path = workbook(tmp_path / "book.xlsx", Plants=SOURCES, Shifts=FACTORS, Geese=TARGETS)
    with pytest.raises(IsoscapeError, match="name the same sources") as error:
        read_fingerprints(path, sheet=sheet or ["Plants", "Shifts"])
    assert "'all'" not in str(error.value)


def test_one_row_of_discrimination_serves_all_unless_it_names_a_source():
    asked = {"sources": SOURCES.assign(n=9)}
    data = read_fingerprints(TARGETS, discrimination=FACTORS.iloc[1:, 1:], **asked)
    assert data.offsets.to_numpy().tolist() == [[0.5, 2]] * 2
    with pytest.raises(IsoscapeError, match="one row for the source Reed"):
        read_fingerprints(TARGETS, discrimination=FACTORS[1:], **asked)


def test_a_sample_size_in_microns_is_a_fraction():
    rows = {"Class": ["A", "A", "B", "B", "Target"] * 2, "Al": range(10, 20)}
    table = pd.DataFrame(rows | {"Sample_size": ["< 63 µm"] * 5 + ["< 2000 µm"] * 5})
    with pytest.raises(IsoscapeError, match=r"holds the fractions.*where"):
        read_fingerprints(table)
    assert read_fingerprints(table[:5]).counts.tolist() == [2, 2]
