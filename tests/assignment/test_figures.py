"""Figures and text for a paper."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyproj
import pytest
from affine import Affine
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import isoscape
from isoscape import IsoscapeError, StoredBuild
from isoscape.assignment import Isotope, Posterior, Questions, Specimen, open_landscape, summarise
from isoscape.assignment.figures.captions import facts_of
from isoscape.assignment.figures.origins import OriginArtist
from isoscape.assignment.figures.views import View
from isoscape.assignment.inference.summaries import Summariser
from isoscape.assignment.locality.finds import Finds
from isoscape.assignment.locality.judge import Judge
from isoscape.assignment.locality.sites import name_sites
from isoscape.assignment.reporting.findings import findings
from isoscape.export.figures.layout import part_labels
from isoscape.export.figures.scales import REST
from isoscape.export.framing import EQUATOR_SCALE
from isoscape.isotopes import STRONTIUM

TEETH = pd.DataFrame(
    {
        "id": ["a", "<b> $x$", "c"],
        "Cemetery": ["Hill & Dale", "Hill & Dale", "Ford"],
        "sex": ["F", "M", ""],
        "local": ["mine"] * 3,
        "sr87_sr86": [0.7116, 0.717, 0.7145],
        "d18o": [-4.6, -4.4, -4.0],
        "lon": [9.25, 9.25, 14.25],
        "lat": 52.25,
    }
)


def words(path):
    return " ".join(ElementTree.parse(path).getroot().itertext())


def test_the_files_for_a_paper(isoscape_file, raster, tmp_path):
    rain = raster("rain", np.full((2, 30, 40), [[[-7]], [[0.3]]]))
    oxygen, out = Isotope(rain, None, "d18o", "enamel-carbonate-vpdb"), tmp_path / "out"
    result = isoscape.assign(
        isoscape_file, TEETH, out, isotopes=[oxygen], figures="svg", only="<b> $x$"
    )
    figures = {it.relative_to(out / "figures").as_posix(): it for it in out.rglob("*.svg")}
    assert figures.keys() == {"sites.svg", "sr87_sr86-d18o.svg", "posterior/_b_ _x_.svg"}
    for name, path in figures.items():
        points = float(ElementTree.parse(path).getroot().get("width").removesuffix("pt"))
        assert round(points / 72 * 25.4) in (90, 140, 183)
        assert name in (out / "figures/captions.txt").read_text("utf-8")
    drawn = words(figures["posterior/_b_ _x_.svg"])
    assert all(
        it in drawn for it in ("<b> $x$", "Not local to Hill", "90% region", "Find site", "°N")
    )
    assert re.search(r"Hill & Dale\s+1 of 2 not local", words(figures["sites.svg"]))
    assert "(‰ VPDB)" in words(figures["sr87_sr86-d18o.svg"])
    summary = pd.read_csv(out / "summary.csv", keep_default_na=False)
    assert (
        summary[["sex", "local_input"]].values.tolist() == TEETH[["sex", "local"]].values.tolist()
    )
    assert result.sites[["site", "not_local"]].values.tolist() == [["Hill & Dale", 1], ["Ford", 0]]
    assert "('<b> $x$' by ⁸⁷Sr/⁸⁶Sr)" in " ".join(findings(result))
    report = (out / "report.html").read_text("utf-8")
    assert (report.count("<img"), "<b>" in report, "distance, km" in report) == (3, False, False)
    with pytest.raises(IsoscapeError, match="names 'd'"):
        isoscape.assign(isoscape_file, TEETH, tmp_path / "other", only=["a", "d"])


def test_the_report_names_the_map_and_its_validation(small_build, tmp_path):
    teeth = pd.DataFrame({"sr87_sr86": [0.709], "lon": -0.5, "lat": -31.3})
    isoscape.assign(small_build.folder, teeth, tmp_path, figures="pdf")
    report = (tmp_path / "report.html").read_text("utf-8")
    assert re.search(r"identifier isoscape-[0-9a-f]{12}", report)
    scores = small_build.metrics["spatial"]
    assert (
        f"with spatial folds, at {scores['sites']:,} sites, the RMSE was {scores['rmse']:.4f}, R² "
        f"was {scores['r2']:.2f}, and the 95% interval contained {scores['coverage95']:.0%}"
    ) in report
    assert "with spatial folds" in (tmp_path / "figures/methods.txt").read_text("utf-8")
    assert (tmp_path / "figures/sites.pdf").read_bytes().startswith(b"%PDF")


def test_the_colours_cover_the_share_of_the_map_that_the_legend_gives(landscape):
    posterior = Posterior(landscape, Specimen("a", {"sr87_sr86": 0.712}))
    judge = Judge(Finds.of(posterior.specimens, 10), landscape, whole_map=True)
    answer = Summariser(landscape, Questions(), judge).specimen(posterior, {})
    figure = OriginArtist(landscape, Questions()).draw(posterior, answer)
    (image,) = figure.axes[0].images
    pixels = image.to_rgba(image.get_array(), bytes=True).reshape(-1, 4)
    land = pixels[pixels[:, 3] == 255]
    coloured = np.mean(land[:, 0] != round(255 * to_rgb(REST)[0]))
    assert coloured == pytest.approx(answer.summary["region_map_share"], abs=0.01)
    assert f"90% region ({coloured:.0%})" in [it.get_text() for it in figure.legends[0].texts]


@pytest.mark.parametrize("west", [0, 170])
def test_a_view_is_true_to_scale(raster, fields, west):
    landscape = open_landscape(raster("m", fields, Affine(0.5, 0, west, 0, -0.5, 60)))
    grid = (view := View.whole(landscape)).shown.grid
    assert (view.shown.values >= 0).sum() * grid.cell_km**2 == pytest.approx(
        landscape.area_km2, rel=0.02
    )
    lon, lat = grid.to_lonlat(np.array([80.0, 80]), np.array([10.0, 30]))
    metres = pyproj.Geod(ellps="WGS84").line_length(lon, lat)
    assert metres / 1000 == pytest.approx(20 * grid.cell_km, rel=0.01)


def test_the_worlds_scale_bar_allows_for_its_projection():
    metres = pyproj.Proj("+proj=eck4 +ellps=WGS84")(1, 0)[0]
    assert metres / 111_319.5 == pytest.approx(EQUATOR_SCALE, rel=1e-5)


@pytest.mark.parametrize(
    ("km", "expected"),
    [(10, ["Hill", "Hill", "Hill (2)"]), (0, ["Hill", "Hill (2)", "Hill (3)"])],
)
def test_graves_with_places_of_their_own_are_one_cemetery(km, expected):
    places = [(9.0, 52.0), (9.0003, 52.0001), (9.5, 52.0), (9.0004, -52.0)]
    sites = name_sites(places, pd.DataFrame({"Site name": ["Hill"] * 3 + [""]}), km)
    assert [it.name for it in sites] == [*expected, "52.000°S, 9.000°E"]


@pytest.mark.parametrize(
    ("means", "sds", "value", "words"),
    [
        ([0.709] + [0.7105] * 29, [0.001] + [0.0001] * 29, 0.7105, "Other places fit better"),
        ([0.709] * 30, [0.001] * 30, 0.712, "still coloured"),
    ],
)
def test_a_caption_says_why_its_verdict_and_its_map_differ(raster, means, sds, value, words):
    landscape = open_landscape(raster("m", [[means], [sds]]))
    row = summarise(landscape, [Specimen("a", {"sr87_sr86": value}, site=(0.25, 59.75))]).iloc[0]
    assert words in facts_of(row, landscape)[1]


def test_the_names_of_close_points_hide_nothing():
    axes = (figure := Figure((3, 3))).add_subplot(xlim=(0, 1), ylim=(0, 1))
    points = [(0.5, 0.5), (0.54, 0.5), (0.52, 0.505), (0.99, 0.2)]
    axes.plot(*np.transpose(points), "o")
    labels = [axes.annotate("B12", it, (4, 0), textcoords="offset points", size=6) for it in points]
    part_labels(figure)
    boxes = [label.get_window_extent() for label in labels]
    for box in boxes:
        assert box.count_overlaps(boxes) == 1
        assert box.count_contains(axes.transData.transform(points)) == 0
        assert axes.bbox.count_contains(box.corners()) == 4


def test_a_vague_map_says_so_and_the_odd_one_is_still_named(raster, tmp_path):
    vague = raster("m", np.full((2, 3, 3), [[[0.713]], [[0.006]]]))
    ratios = [0.7081, 0.7083, 0.7084, 0.7086, 0.7088, 0.7150]
    teeth = pd.DataFrame({"id": [*"abcdef"], "site": "Hill", "sr87_sr86": ratios})
    result = isoscape.assign(vague, teeth.assign(lon=0.5, lat=59.5), tmp_path / "out", only="f")
    text = " ".join(findings(result))
    assert "0 of 6 not local" in text and "unlike the others found there: 'f'." in text
    assert "hardly tell newcomers from locals at 'Hill'" in text


def test_a_recipes_credits_stand_once_and_without_their_licences():
    layers = {"a": {"credit": "A (2001). Licence: none"}, "b": {"credit": "A (2001)"}, "c": {}}
    record = StoredBuild(
        None, "", {"samples": [{"credit": "B (2002)"}], "covariates": layers}, STRONTIUM, None
    )
    assert record.credits("samples", "background", "covariates") == ["B (2002)", "A (2001)"]


def test_a_caption_says_when_hardly_any_place_fits(raster):
    landscape = open_landscape(raster("m", [[[0.72] + [0.709] * 199], [[0.001] * 200]]))
    rare, usual = (
        summarise(landscape, [Specimen("a", {"sr87_sr86": it})]).iloc[0] for it in (0.72, 0.709)
    )
    assert "Hardly any place fits" in facts_of(rare, landscape)[-1]
    assert "Hardly" not in " ".join(facts_of(usual, landscape))
