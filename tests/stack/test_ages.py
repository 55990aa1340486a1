import numpy as np
import pytest
import shapely

from isoscape import IsoscapeError

ROCKS = ["granite", "red sandstone", "chalk", "alluvium"]
YOUNG, OLD = np.array([300, 237, 66, 0]), np.array([330, 252, 100, 0.0117])


@pytest.fixture
def geology(vector, stack_of):
    def make(rocks, young, old, **keys):
        shapes = [shapely.box(at, 0, at + 1, 1) for at in range(len(rocks))]
        path = vector(shapes, rock=rocks, young=young, old=old)
        spec = {"path": path, "lithology": "rock", "min_age": "young", "max_age": "old"} | keys
        stack = stack_of((0, 0, len(rocks), 1), {"resolution": 10_000, "fill_km": 0}, spec)
        return stack, stack.at(np.arange(len(rocks)) + 0.5, [0.5] * len(rocks))["age_mean"]

    return make


def test_an_age_of_zero_is_unknown_unless_the_unit_is_young(geology):
    stack, ages = geology([*ROCKS, "recent basalt"], [0, 237, 66, 0, 0], [0, 252, 100, 0, 0])
    np.testing.assert_array_equal(ages, [np.nan, 244.5, 83, 0, 0])
    listed = stack.unmodelled[["problem", "description"]].to_numpy().tolist()
    assert listed == [["age of 0, taken as unknown", "granite"]]


def test_an_oldest_age_of_zero_does_not_halve_the_age(geology):
    assert geology(ROCKS, YOUNG, [0, *OLD[1:]])[1][0] == 300
    assert geology(ROCKS, OLD, YOUNG)[1][3] == pytest.approx(0.0117 / 2)


@pytest.mark.parametrize(
    ("units", "factor", "message"),
    [
        (slice(None), 1e-3, "in Ma .* none is over 0.33, which is too young for 'granite'.* Ga"),
        (slice(1, None), 1e-3, "in Ma .* none is over 0.252, .*'red sandstone'"),
        (slice(None), 1e3, "in Ma .* they reach 330,000,"),
        (slice(None), 1e6, "in Ma .* they reach 330,000,000,"),
    ],
)
@pytest.mark.parametrize("kind", [float, str])
def test_ages_in_another_unit_are_refused(geology, units, factor, message, kind):
    with pytest.raises(IsoscapeError, match=message):
        geology(ROCKS[units], *((ends[units] * factor).astype(kind) for ends in (YOUNG, OLD)))


@pytest.mark.parametrize(
    ("rocks", "young", "old"),
    [
        (["basalt", "trachyte", "limestone"], [0.02, 0.4, 0.1], [0.3, 2.1, 0.13]),
        (["sandstone", "schist"], [0, 0.0117], [0.0117, 2.58]),
        (["granite", "gneiss"], ["1.2 Ma", "1.5 Ma"], ["1.4 Ma", "3.1 Ma"]),
    ],
)
def test_a_young_map_is_believed(geology, rocks, young, old):
    assert geology(rocks, young, old)[1].between(0, 3).all()


@pytest.mark.parametrize(("unit", "factor"), [("years", 1e6), ("KA", 1e3), ("Ga", 1e-3)])
@pytest.mark.parametrize("kind", [float, str])
def test_age_unit_converts_them(geology, unit, factor, kind):
    ends = ((ends * factor).astype(kind) for ends in (YOUNG, OLD))
    np.testing.assert_allclose(geology(ROCKS, *ends, age_unit=unit)[1], (YOUNG + OLD) / 2, 1e-6)


def test_an_unread_name_at_one_end_is_not_the_other_ends(geology):
    ages = geology(ROCKS[:2], ["Zorbian", "Triassic"], ["Cambrian", ""])[1]
    np.testing.assert_allclose(ages, [np.nan, (201.4 + 251.902) / 2], 1e-6)


def test_one_impossible_age_is_quoted(geology):
    stack, ages = geology(ROCKS, YOUNG, [9999, *OLD[1:]])
    assert ages.isna().tolist() == [True, False, False, False]
    assert "9999" in stack.unmodelled["description"][0]
