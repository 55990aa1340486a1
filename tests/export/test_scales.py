import re

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib.colors import to_hex

from isoscape import IsoscapeError
from isoscape.export.figures.scales import RATIO_MAPS, scale_for, scale_of

GRADED = ["ratio", "spread", "amount"]
DECILES = np.arange(1, 10) / 10


def shares(scale, values, weights=None):
    counts = np.bincount(np.searchsorted(scale.breaks, values), weights, len(scale.colours))
    return counts / counts.sum()


def test_ratio_breaks_are_the_deciles():
    scale = scale_for(np.linspace(0.705, 0.715, 1001), "ratio")
    assert scale.breaks == (0.706, 0.707, 0.708, 0.709, 0.71, 0.711, 0.712, 0.713, 0.714)
    assert scale.labels[:2] == ("≤ 0.706", "0.706 to 0.707")
    assert scale.labels[-1] == "> 0.714"


def test_close_breaks_get_a_fifth_decimal():
    assert scale_for(np.linspace(0.709, 0.7093, 1001), "ratio").labels[1] == "0.70902 to 0.70905"


@pytest.mark.parametrize(
    ("kind", "offset", "size"),
    [("ratio", 0.707, 2e-3), ("spread", 0, 1e-3)]
    + [("amount", *pair) for pair in [(0, 1e-13), (0, 1e9), (-30, 20), (0.707, 1e-3)]],
)
def test_each_limit_is_round_and_nearer_to_its_own_decile_than_to_another(kind, offset, size):
    values = offset + size * np.random.default_rng(0).lognormal(size=20_000)
    breaks, deciles = np.array(scale_for(values, kind).breaks), np.quantile(values, DECILES)
    assert np.abs(breaks[:, None] - deciles).argmin(axis=1).tolist() == [*range(9)]
    assert shares(scale_for(values, kind), values) == pytest.approx([0.1] * 10, abs=0.07)
    unit = 10 ** np.floor(np.log10(np.diff(deciles).min()))
    assert breaks / unit == pytest.approx(np.rint(breaks / unit))


def test_one_common_value_leaves_classes_for_the_rest():
    assert len(scale_for(np.r_[np.zeros(5000), 1:101], "amount").colours) == 10


def test_posterior_classes_follow_the_probability_not_the_area():
    density = np.exp(-0.5 * np.linspace(-30, 30, 200_001) ** 2)
    posterior = density / density.sum()
    scale = scale_for(posterior, "posterior")
    assert scale.labels == ("Rest of the map", "Best 90%", "Best 75%", "Best 50%", "Best 25%")
    found = shares(scale, posterior, posterior)
    assert found == pytest.approx([0.1, 0.15, 0.25, 0.25, 0.25], abs=0.002)


def test_a_region_of_equal_cells_is_named_by_what_it_holds():
    scale = scale_for(np.r_[[0.15] * 4, [0.01] * 40], "posterior")
    assert scale.labels == ("Rest of the map", "Best 100%", "Best 60%")
    assert scale_for(np.full(9, np.nan), "posterior").labels == ("no data",)


def test_a_single_likely_cell_stands_out():
    scale = scale_for(np.r_[np.zeros(99), 1], "posterior")
    assert np.searchsorted(scale.breaks, [0, 1]).tolist() == [0, 1]


@pytest.mark.parametrize("kind", [*GRADED, "classes"])
def test_constant_and_empty_values_get_one_class(kind):
    [label] = scale_for(np.full(9, 0.5), kind).labels
    assert float(label) == 0.5
    assert scale_for(np.full(9, np.nan), kind).labels == ("no data",)


@given(arrays("float32", st.integers(0, 60)), st.sampled_from(GRADED))
def test_labels_say_exactly_where_the_breaks_are(values, kind):
    scale = scale_for(values, kind)
    assert len(scale.colours) == len(scale.labels) == len(scale.breaks) + 1
    assert np.all(np.diff(scale.breaks) > 0)
    assert [float(label.split()[-1]) for label in scale.labels[:-1]] == list(scale.breaks)


@pytest.mark.parametrize("values", [np.linspace(0.705, 0.715, 101), [0.7, 0.8], [0.7]])
def test_matplotlib_gives_each_value_its_class(values):
    scale = scale_for(values, "ratio")
    colour_map, norm = scale.for_matplotlib()
    drawn = colour_map(norm(np.array([-5, *scale.breaks, 5])))
    assert [to_hex(rgba, keep_alpha=True) for rgba in drawn] == [scale.colours[0], *scale.colours]


def test_the_ratio_maps_share_a_scale_that_suits_each(tmp_path, simulate_build):
    simulate_build(tmp_path)
    [scale] = {scale_of(tmp_path / f"{name}.tif", "ratio") for name in RATIO_MAPS}
    assert all(re.search(r" 0\.\d{4,5}$", label) for label in scale.labels)
    found = {}
    for name in RATIO_MAPS:
        with rasterio.open(tmp_path / f"{name}.tif") as raster:
            found[name] = shares(scale, raster.read(1, masked=True).compressed())
    assert found["mean"][3:-3] == pytest.approx([0.105, *[1 / 8] * 6, 0.105], abs=1 / 16)
    # Two eighths, and what a move to a round limit can add.
    assert max(share.max() for share in found.values()) < 2.4 / 8


def test_no_data_is_masked_before_scale_and_offset(tmp_path, write_raster):
    stored = np.r_[0:101, [-9999] * 101].astype("int16").reshape(2, 101)
    packing = {"dtype": "int16", "nodata": -9999, "scale": 0.1, "offset": 20}
    path = write_raster(tmp_path / "packed.tif", stored, **packing)
    assert scale_of(path, "amount").breaks == tuple(range(21, 30))


def test_a_large_raster_is_judged_by_its_overviews(tmp_path, write_raster):
    # Averaging turns a chessboard of 0 and 2 into 1, which no cell of the raster holds.
    board = (np.indices((1400, 1500)).sum(axis=0) % 2 * 2).astype("float32")
    assert scale_of(write_raster(tmp_path / "board.tif", board), "amount").labels == ("1",)


def test_classes_get_their_names_and_distinct_colours(tmp_path, write_raster):
    path = write_raster(tmp_path / "rock.tif", np.arange(30, dtype="float32").reshape(5, 6))
    scale = scale_of(path, "classes", {1: "granite"})
    assert scale.labels[:3] == ("0", "granite", "2")
    assert len(set(scale.colours)) == 30


def test_thousands_of_codes_make_a_short_legend():
    assert len(scale_for(np.arange(5000), "classes").labels) == 10


def test_an_unknown_kind_is_refused():
    with pytest.raises(IsoscapeError, match="No style is called 'ratios'; choose from ratio, "):
        scale_for([1], "ratios")
