import pytest

from isoscape import IsoscapeError
from isoscape.tables import read_table


def test_row_names_and_quotation_marks(tmp_path):
    (path := tmp_path / "table.txt").write_text(
        '"id" "lon"\n"1" "the \\"old\\" pit" 2.5\n"2" "b" 3.5\n'
    )
    table = read_table(path)
    assert table.frame["id"].tolist() == ['the "old" pit', "b"]
    assert (table.numbers("lon").tolist(), "row names" in table.notes[0]) == ([2.5, 3.5], True)


def test_a_last_column_without_a_heading_moves_no_heading(tmp_path):
    (path := tmp_path / "table.txt").write_text("id\tlon\tlat\n1\t2.5\t46.1\tx\n2\t3.5\t46.2\ty\n")
    with pytest.raises(IsoscapeError, match="4 cells under 3 headings"):
        read_table(path)
