import pytest

from isoscape import IsoscapeError
from isoscape.cli.table_options import SpecimenOptions


def test_flags_become_keywords():
    options = SpecimenOptions(["a"], ["Size=<=63", "Year=1", "Year=2"], lon="X", error=["u=2se%"])
    where = {"Size": "<=63", "Year": ["1", "2"]}
    assert options.keywords() == {"sheet": "a", "where": where, "lon": "X", "error": {"u": "2se%"}}
    with pytest.raises(IsoscapeError, match="--where takes COLUMN=VALUE"):
        SpecimenOptions(where=["Year"]).keywords()
