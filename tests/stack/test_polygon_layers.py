import numpy as np
import pytest
import shapely

from isoscape import IsoscapeError, IsoscapeWarning

BOXES = [shapely.box(at, 0, at + 1, 1) for at in (0, 1, 2, 50)]
MIDDLES = [0.5, 1.5, 2.5], [0.5] * 3


@pytest.fixture
def soil(vector, stack_of):
    def make(values, **keys):
        layer = {"path": vector(BOXES, Soil=values), "column": "soil", **keys}
        return stack_of((0, 0, 3, 1), {"resolution": 10_000, "fill_km": 0}, soil=layer)

    return make


def test_names_are_classes_numbered_over_the_whole_file(soil):
    stack = soil(["Podzol", "podzol ", "Cambisol", "Andosol"])
    assert stack.at(*MIDDLES)["soil"].tolist() == [3, 3, 2]
    assert stack.categorical == ("soil",)
    assert stack.class_names["soil"] == {1: "Andosol", 2: "Cambisol", 3: "Podzol"}


@pytest.mark.parametrize("values", [[55, -9999, 72.5, 1], ["55", "-9999", "72,5", None]])
def test_numbers_are_amounts(soil, values):
    stack = soil(values, nodata=-9999, scale=0.1)
    np.testing.assert_allclose(stack.at(*MIDDLES)["soil"], [5.5, np.nan, 7.25], 1e-6)
    assert stack.categorical == ()


def test_whole_numbers_may_be_codes(soil):
    with pytest.warns(IsoscapeWarning, match="taken as amounts"):
        soil([311, 20, 311, 4])
    stack = soil([311, 20, 311, 4], categorical=True)
    assert (stack.at(*MIDDLES)["soil"].tolist(), stack.categorical) == ([311, 20, 311], ("soil",))


@pytest.mark.parametrize(
    ("values", "keys", "message"),
    [
        (["5.5", "acid", "7", "7"], {}, "has the text 'acid' among its numbers"),
        ([5.5, -9999, 7, 7], {}, "add nodata = -9999"),
        (["a", "b", "c", "d"], {"scale": 2}, "classes, which take no scale"),
        (["a", "b", "c", "d"], {"column": "ph"}, "has no column 'ph'; it has Soil"),
    ],
)
def test_a_doubtful_column_is_refused(soil, values, keys, message):
    with pytest.raises(IsoscapeError, match=f"covariates.soil: .*{message}"):
        soil(values, **keys)
