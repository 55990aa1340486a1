import base64
import io
import json
import re
import shutil
import time
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from selenium.webdriver import Keys

import isoscape
from isoscape import Grid
from isoscape.degrees import in_bounds
from isoscape.runtime.digests import checksum
from tests.browser import numbers
from tests.page.agreement import ask_the_page, disagreements

HOSTILE = "</script><img src=x onerror=alert(1)> {{ 7 * 7 }} &amp; Łąka"
SMALL = {"width": 900, "height": 500}


@pytest.fixture(scope="module")
def page(small_build, tmp_path_factory):
    return isoscape.write_page(small_build.folder, tmp_path_factory.mktemp("page") / "m.html").path


def picture(reader):
    address = reader.run("return document.getElementById('map').toDataURL()")
    return np.array(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))))


def test_clicks_and_typed_values_agree_with_local(reader, page, small_build, tmp_path):
    reader.open(page, **SMALL)
    answers = ask_the_page(reader, 100)
    assert 20 < answers["fits"].sum() < 80
    assert 0 < answers["extrapolates"].sum() < 100
    assert not any(disagreements(answers, small_build.folder, tmp_path).values())
    assert reader.requests() == [page.as_uri()]
    assert reader.errors() == []


@pytest.mark.parametrize(
    ("bounds", "resolution", "crs"),
    [
        ((176, -20, -178, -15), 25_000, "ESRI:54012"),
        ((170, -25, -170, -10), 0.25, "EPSG:4326"),
        ((-180, 70, 180, 90), 40_000, "EPSG:3413"),
        ((-3, 50, 1, 53), 3000, "EPSG:27700"),
        ((-180, -60, 180, 84), 200_000, "ESRI:54012"),
    ],
    ids=["split at 180", "degrees past 180", "pole", "another datum", "world"],
)
def test_a_place_finds_its_cell_on_any_grid(
    reader, normal_build, tmp_path, bounds, resolution, crs
):
    generator, grid = np.random.default_rng(0), Grid.from_bounds(bounds, resolution, crs)

    def noise(lon, lat):
        values = generator.uniform(0.705, 0.73, lon.shape).round(5)
        return np.where(in_bounds(bounds, lon, lat), values, np.nan)

    means = normal_build(tmp_path / "build", grid, noise)
    reader.open(isoscape.write_page(tmp_path / "build", tmp_path / "m.html").path, **SMALL)
    cells = generator.permutation(np.argwhere(np.isfinite(means)))[:8]
    # Within a fiftieth of a cell of its corners.
    places = np.transpose(grid.to_lonlat(*(cells + generator.choice([0.02, 0.98], cells.shape)).T))
    for cell, (lon, lat) in zip(cells, places, strict=True):
        if np.isfinite(lon):
            reader.fill(lat=lat, lon=lon)
            assert float(reader.sees()["median"]) == means[tuple(cell)]


def test_the_land_shown_is_the_land_clicked_and_its_share_is_by_area(
    reader, normal_build, tmp_path
):
    grid = Grid.from_bounds((0, 0, 40, 60), 0.5, "EPSG:4326")
    normal_build(tmp_path / "build", grid, lambda lon, lat: np.where(lat > 30, 0.72, 0.71))
    reader.open(isoscape.write_page(tmp_path / "build", tmp_path / "m.html").path, **SMALL)
    reader.fill(value=0.72)
    # On a sphere, (sin 60 - sin 30) / sin 60 is 42.3%; the ellipsoid adds a tenth.
    assert numbers(reader.sees()["share"])[1] == 42.4
    reader.press("#closer")
    reader.run("document.getElementById('map').focus()")
    reader.driver.switch_to.active_element.send_keys(Keys.ARROW_UP)
    reader.fill(value=0.72)
    box, is_blue = reader.map_box(), picture(reader)[:, 250, 0] < 50
    edge = np.flatnonzero(is_blue)[-1]
    for y, fits in (edge - 1, True), (edge + 2, False):
        reader.click(box["left"] + 250, box["top"] + y)
        assert (float(reader.sees()["lat"]) > 30) == fits
        assert ("is compatible" in reader.sees()["verdict"]) == fits


def test_two_fingers_zoom_about_their_middle_on_a_phone(reader, page):
    reader.open(page, 390, 800, phone=True)
    assert reader.run("return document.documentElement.scrollWidth") <= 390
    y = reader.map_box()["top"] + 200

    def longitudes():
        return [reader.click(x, y) or float(reader.sees()["lon"]) for x in (150, 200, 250)]

    before = longitudes()
    for kind, half in ("touchStart", 30), ("touchMove", 60), ("touchMove", 90), ("touchEnd", 0):
        fingers = [{"x": 200 + side * half, "y": y, "id": side + 1} for side in (-1, 1) if half]
        reader.command("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    after = longitudes()
    assert after[1] == pytest.approx(before[1], abs=0.02)
    assert np.ptp(before) / np.ptp(after) == pytest.approx(3, rel=0.03)


def test_what_is_typed_is_understood_or_refused(reader, page):
    reader.open(page, **SMALL)
    spellings = [
        ("-31.5", "-0.25"),
        ("31,5 s", "W0.25"),
        ("31°30' S", "0 15 0 W"),
        ("-31.5, -0.25", ""),
        ("31°30'00.0\"S 0°15'00.0\"W", ""),
        ("31.5° S, 0.25° W", "9"),
        ("S 31,5 W 0,25", ""),
        ("-31,5; -0,25", ""),
    ]
    for lat, lon in spellings:
        reader.fill(lat=lat, lon=lon)
        assert (reader.sees()["lat"], reader.sees()["lon"]) == ("-31.5", "-0.25")
    for lat in ("31.5 E", "-31.5 S", "91", "31 75", "31.5 30", "", "12abc"):
        reader.fill(lat=lat, lon="0")
        assert reader.sees()["locate-refusal"].startswith("The latitude must be")
        assert not reader.sees()["range95"]
    reader.fill(value="0.7125", error="0.001")
    share = reader.sees()["share"]
    for value, error in (" 0,7125", "± 2e-3"), ("0.7125(20)", ""), ("0.7125 ± 0.002", ""):
        reader.fill(value=value, error=error, sds="2")
        assert reader.sees()["share"] == share.replace("0.001 (1 SD)", "0.002 (2 SD)")
    for value, error in (
        ("7125", ""),
        ("0.7125(12)", "0.001"),
        ("0.7125", "12"),
        ("0.7125", "-1e-5"),
    ):
        reader.fill(value=value, error=error)
        assert reader.sees()["measure-refusal"]
        assert not reader.sees()["share"]
    reader.fill(value="0.99", error="")
    assert "no place on this map" in reader.sees()["share"]


def test_no_answer_outlasts_what_was_typed(reader, page):
    reader.open(page, **SMALL)
    reader.fill(lat=-0.5, lon=-31.3)
    assert "swapped" in reader.sees()["note"]
    reader.fill(lat=-31.3, lon=-0.5)
    reader.fill(value=0.7125, error=0.002)
    before = numbers(reader.sees()["share"])
    reader.driver.find_element("id", "sds").send_keys(Keys.ARROW_DOWN)
    assert numbers(reader.sees()["share"])[2:4] < [2, before[3]]
    reader.driver.find_element("id", "value").send_keys("9")
    assert not (reader.sees()["share"] or reader.sees()["verdict"])
    reader.driver.find_element("id", "lat").send_keys("9")
    assert not reader.sees()["range95"]


def test_each_view_differs_and_the_picture_is_saved(reader, page, tmp_path):
    reader.open(page, **SMALL)
    views = set()
    for name in ("uncertainty", "extrapolation", "ratio"):
        reader.press(f"[value={name}]")
        views.add(picture(reader).tobytes())
    assert len(views) == 3
    reader.command("Page.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    reader.press("#save")
    for _ in range(200):
        if (path := tmp_path / "isoscape.png").exists():
            break
        time.sleep(0.05)
    saved, box = Image.open(path), reader.map_box()
    assert saved.height / saved.width > box["height"] / box["width"]
    assert (np.ptp(np.array(saved.convert("RGB")), axis=-1) > 40).mean() > 0.1


def test_users_text_stays_text(reader, small_build, tmp_path):
    folder = shutil.copytree(small_build.folder, tmp_path / "build")
    item = json.loads((folder / "item.json").read_text("utf-8"))
    item["properties"]["isoscape:recipe"]["samples"]["credit"] = f"{HOSTILE}. Licence: <b>CC0</b>"
    pd.read_csv(sites := folder / "sites.csv").assign(credit=HOSTILE).to_csv(sites)
    listed = {"file:size": sites.stat().st_size, "file:checksum": f"1220{checksum(sites)}"}
    item["assets"]["sites"] |= listed
    (folder / "item.json").write_text(json.dumps(item))
    reader.open(
        path := isoscape.write_page(folder, tmp_path / "m.html", title=HOSTILE).path, **SMALL
    )
    reader.fill(lat=-31.3, lon=-0.5)
    reader.fill(value=HOSTILE)
    seen = reader.sees()
    assert reader.driver.title == HOSTILE
    assert seen["nearest"].count(HOSTILE) == 10
    assert f"{HOSTILE}. Licence: <b>CC0</b>" in seen["about"]
    assert HOSTILE in seen["measure-refusal"]
    assert reader.run("return document.querySelectorAll('img, b').length") == 0
    assert reader.requests() == [path.as_uri()]


def test_it_says_what_the_map_is_and_without_sites_holds_none(reader, small_build, tmp_path):
    written = isoscape.write_page(small_build.folder, tmp_path / "m.html", sites=False, cell_km=3)
    reader.open(written.path, **SMALL)
    reader.fill(lat=-31.3, lon=-0.5)
    seen, text = reader.sees(), written.path.read_text("utf-8")
    assert seen["range95"]
    assert not seen["nearest"]
    assert "The cells are 3 km wide, coarsened from 1 km." in text
    for words in ("up to 9 cells", "no proof", f"{small_build.metrics['random']['rmse']:.4f}"):
        assert words in seen["about"]
    facts = json.loads(zlib.decompress(base64.b64decode(re.search('id="facts">(.*?)<', text)[1])))
    assert facts["sites"] == facts["siteCredits"] == []
    assert "Simulated" in seen["about"]
    everything = text + json.dumps(facts)
    assert ".csv" not in everything
    places = [it for it in map(str, small_build.sites["lon"].round(7)) if len(it) > 6]
    assert len(places) > 100
    assert not [it for it in places if it in everything]
