"""Neighbourhoods at a map's edge, at the poles, across the antimeridian and on small cells."""

import numpy as np
import pandas as pd
import pyproj
import pytest
from affine import Affine

import isoscape
from isoscape import Grid, IsoscapeWarning
from isoscape.assignment import Isotope, Specimen, open_landscape, summarise
from isoscape.assignment.locality.neighbourhood import Neighbourhood

HUNDREDTHS = Affine(0.01, 0, -1, 0, -0.01, 51.5)


def flat(shape, mean=0.708):
    return np.array([np.full(shape, mean), np.full(shape, 0.0004)])


def verdict(landscape, lon, value):
    return summarise(landscape, [Specimen("a", {"sr87_sr86": value}, site=(lon, 51))])["local"][0]


@pytest.mark.parametrize(
    ("lon", "value", "expected"),
    [
        (-0.02, 0.715, "cut by the edge"),
        (-0.02, 0.7087, "cut by the edge"),
        (-0.02, 0.708, "compatible"),
        (-0.139, 0.715, "not local"),
        (0.02, 0.715, "off the map"),
        (0.12, 0.708, "off the map"),
    ],
)
def test_a_verdict_stands_only_if_the_land_past_the_edge_cannot_turn_it(
    raster, lon, value, expected
):
    assert (
        verdict(open_landscape(raster("cut", flat((100, 100)), HUNDREDTHS)), lon, value) == expected
    )


def test_the_sea_past_the_edge_is_no_land(raster):
    values = flat((100, 100))
    values[0, :, 98:] = np.nan
    assert verdict(open_landscape(raster("coast", values, HUNDREDTHS)), -0.04, 0.715) == "not local"


def test_the_edge_of_a_second_map_cuts_too(raster):
    rain = Isotope(
        raster("rain", flat((100, 100), -6), HUNDREDTHS), name="d18o", tissue="as-mapped"
    )
    landscape = open_landscape(raster("wide", flat((100, 200)), HUNDREDTHS), isotopes=[rain])
    assert verdict(landscape, -0.02, 0.715) == "cut by the edge"


def test_local_gives_the_share_past_the_edge_and_no_range_off_the_map(raster, tmp_path):
    sites = pd.DataFrame({"id": ["in", "out"], "lon": [-5 / 70.2, 0.12], "lat": 51})
    with pytest.warns(IsoscapeWarning) as caught:
        found = isoscape.local(raster("cut", flat((100, 100)), HUNDREDTHS), sites, tmp_path, km=10)
    assert any("edge cuts the radius of 10 km around 'in'" in str(it.message) for it in caught)
    segment = (np.pi / 3 - np.sqrt(3) / 4) / np.pi
    assert found.ranges["beyond_edge_share"][0] == pytest.approx(segment, abs=0.01)
    assert found.ranges.loc[1, ["lower95", "upper95"]].isna().all()


@pytest.mark.parametrize(
    "grid",
    [
        Grid.from_bounds((-180, -90, 180, 90), 1, "EPSG:4326"),
        Grid("EPSG:4326", Affine(1, 0, 0, 0, -1, 90), (180, 360)),
        Grid.from_bounds((-180, -90, 180, 90), 100_000),
        Grid("EPSG:3413", Affine(50_000, 0, -5e6, 0, -50_000, 5e6), (200, 200)),
    ],
    ids=["degrees", "from 0", "Eckert", "polar"],
)
@pytest.mark.filterwarnings("ignore:.*outside the world's outline")
def test_a_neighbourhood_has_every_cell_within_its_radius(raster, grid):
    landscape = open_landscape(raster("globe", flat(grid.shape), grid.transform, grid.crs))
    lon, lat = np.hstack([landscape.lonlat(it, slice(None)) for it in landscape.chunks])
    sites = [(0, 90), (90, 89.5), (179.99, 67), (-179, 80), (0.01, 70), (180, 60), (-170, 78)]
    for site in sites + [(10, -90)] * (grid.crs != "EPSG:3413"):
        km = pyproj.Geod(ellps="WGS84").inv(lon, lat, 0 * lon + site[0], 0 * lat + site[1])[2] / 1e3
        for radius in (300, 1000):
            count = sum(len(at) for _, at in landscape.around(site, radius))
            assert (km < radius - 0.1).sum() <= count <= (km < radius + 0.1).sum() + 1, (
                site,
                radius,
            )


def test_a_range_across_two_kinds_of_rock_in_equal_shares(raster):
    values = flat((360, 720), 0.704)
    values[0, :, 360:], values[1] = 0.712, 0.0003
    landscape = open_landscape(raster("globe", values, Affine(0.5, 0, -180, 0, -0.5, 90)))
    for lon in (179.9, 179.99, 180, -179.99):
        near = Neighbourhood(landscape, (lon, 67), 1000)
        assert near.area_km2 == pytest.approx(2 * np.pi * 6371**2 * (1 - np.cos(1000 / 6371)), 0.01)
        expected = [0.704 - 1.645 * 0.0003, 0.712 + 1.645 * 0.0003]
        assert near.mixture(0).ranges()[[0, -1]] == pytest.approx(expected, abs=5e-6)


def test_a_cell_of_20_metres_has_a_range(raster, tmp_path):
    path = raster("fine", flat((200, 200)), Affine(20, 0, 412_000, 0, -20, 142_000), "EPSG:27700")
    site = pd.DataFrame({"id": ["Barrow"], "lon": -1.8, "lat": 51.16})
    ranges = isoscape.local(path, site, tmp_path / "out", km=[0, 0.1]).ranges
    assert ranges["area_km2"].tolist() == pytest.approx([0.0004, np.pi * 0.01], rel=0.03)
    assert ranges["upper95"].tolist() == pytest.approx([0.708784] * 2)


@pytest.mark.parametrize(("lon", "advice"), [(0.09, "within 7 km, so check"), (5, "not swapped")])
def test_only_a_site_far_from_the_map_is_thought_to_be_swapped(raster, tmp_path, lon, advice):
    found = pd.DataFrame({"sr87_sr86": 0.708, "lon": [-0.5, lon], "lat": 51})
    cut = raster("cut", flat((100, 100)), HUNDREDTHS)
    isoscape.assign(cut, found, tmp_path / "out", maps=0)
    assert advice in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_further_isotopes_in_a_dict_are_refused(tmp_path):
    named = {"d34S": Isotope("sulphur.tif", 2)}
    with pytest.raises(isoscape.IsoscapeError, match="isotopes takes a list"):
        isoscape.assign("mean.tif", "teeth.csv", tmp_path / "out", sd=0.001, isotopes=named)
