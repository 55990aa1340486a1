import shutil

import numpy as np
import pytest
from scipy.special import ndtri

import isoscape
from isoscape import Grid, IsoscapeError
from isoscape.distribution.cells import Quantiles, encode
from isoscape.isotopes import STRONTIUM
from isoscape.page import cells as page_cells
from isoscape.page.mixing import KNOT_LEVELS, knots_of, mixed
from isoscape.runtime.progress import silent


def values(codes):
    return STRONTIUM.code.offset + STRONTIUM.code.step * codes


@pytest.mark.parametrize("count", [1, 2, 9, 169])
def test_a_blocks_quantiles_are_those_of_its_mixed_cells(count):
    generator, blocks = np.random.default_rng(count), np.arange(20).repeat(count)
    middles, spreads = generator.lognormal([[-5.5], [-6.5]], 0.6, (2, len(blocks)))
    knots = 0.707 + middles + spreads * np.expm1(ndtri(KNOT_LEVELS)[:, None] / 2)
    cells = Quantiles.of(encode(knots[1:-1], STRONTIUM), STRONTIUM, knots[[0, -1]])
    generator.shuffle(blocks)
    for block, found in enumerate(values(mixed(knots_of(cells), blocks, STRONTIUM)).T):
        own = cells.where(blocks == block)
        below, above = ([own.tails(it, 0)[0].mean() for it in found + by] for by in (-2e-5, 2e-5))
        assert np.all(np.array(below) < np.array(KNOT_LEVELS) + 3e-4)
        assert np.all(np.array(above) > np.array(KNOT_LEVELS) - 3e-4)


def test_where_two_rocks_meet_the_range_spans_both(normal_build, tmp_path, monkeypatch):
    monkeypatch.setattr(page_cells, "_WINDOW", 8)
    grid = Grid.from_bounds((0, 0, 21, 11), 1, "EPSG:4326")
    normal_build(tmp_path / "build", grid, lambda lon, lat: np.where(lon < 9, 0.708, 0.718))
    found = page_cells.read_cells(isoscape.open_build(tmp_path / "build"), 2, 1, silent)
    assert found.index.tolist() == [*range(6 * 11)]
    low, high = values(found.knots[[0, -1]]).reshape(2, 6, 11)
    assert low[:, :4] == pytest.approx(0.708 - 1.96 * 0.0005, abs=1e-5)
    assert high[:, 5:] == pytest.approx(0.718 + 1.96 * 0.0005, abs=1e-5)
    # Each half gives its own 5%, on the line from its 2.5% to its 1/14 quantile.
    score = np.interp(0.05, [0.025, 1 / 14], [1.96, -ndtri(1 / 14)])
    assert low[:, 4] == pytest.approx(0.708 - score * 0.0005, abs=1e-5)
    assert high[:, 4] == pytest.approx(0.718 + score * 0.0005, abs=1e-5)
    km2 = found.km2.reshape(6, 11)
    assert km2[:, -1] / km2[:, 0] == pytest.approx(0.5)


def test_a_large_map_is_coarsened_by_itself(small_build, tmp_path, monkeypatch):
    monkeypatch.setattr(page_cells, "USUAL_CELLS", small_build.metrics["map"]["cells"] // 5)
    assert isoscape.write_page(small_build.folder, tmp_path / "m.html").cell_km == 3


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("taken.html", {}, "exists; choose another name, or pass overwrite=True"),
        ("folder", {}, "one file that ends in .html"),
        ("m.html", {"cell_km": 0}, "cell_km=... is 1 to"),
        ("m.html", {"cell_km": np.nan}, "not nan"),
        ("m.html", {"cell_km": 1e6}, "not 1e"),
        ("build/report.html", {"overwrite": True}, "the build's own report"),
    ],
)
def test_bad_options_are_refused(small_build, tmp_path, name, options, message):
    folder = shutil.copytree(small_build.folder, tmp_path / "build")
    (tmp_path / "taken.html").write_text("mine")
    with pytest.raises(IsoscapeError, match=message):
        isoscape.write_page(folder, tmp_path / name, **options)
    assert (tmp_path / "taken.html").read_text() == "mine"
    assert not (tmp_path / "m.html").exists()


def test_a_damaged_map_is_refused(small_build, tmp_path):
    path = shutil.copytree(small_build.folder, tmp_path / "build") / "distribution.tif"
    content = bytearray(path.read_bytes())
    content[-2000] ^= 1
    path.write_bytes(content)
    with pytest.raises(IsoscapeError, match=r"distribution\.tif"):
        isoscape.write_page(path.parent, tmp_path / "m.html")


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_stored_build_gets_a_page(release, tmp_path, pytestconfig):
    folder = pytestconfig.rootpath / f"tests/stored/release-{release}/build"
    assert isoscape.write_page(folder, tmp_path / "m.html").sites
