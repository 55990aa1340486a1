import zipfile
from xml.etree import ElementTree

import geopandas
import numpy as np
import pyproj
import pytest
import shapely
from PIL import Image

from isoscape import IsoscapeError
from isoscape.export.credits import Attribution
from isoscape.export.figures.scales import scale_for, scale_of
from isoscape.export.qgis import Group, Lines, Points, Raster, Regions, write_project
from isoscape.export.style import write_style
from isoscape.isotopes import STRONTIUM
from isoscape.mapping.reporting.project import scales_of, write_build_project

CUSTOM_CRS = "+proj=laea +lat_0=46.5 +lon_0=3.25 +datum=WGS84"
GRIDS = {
    "eckert": {},
    "custom": {"crs": CUSTOM_CRS},
    "european": {"crs": "EPSG:3035"},
    "degrees": {"crs": "EPSG:4326", "resolution": 0.05},
    "antimeridian": {"crs": "EPSG:4326", "resolution": 0.2, "bounds": (170, -25, -170, -10)},
    "pacific": {"crs": "EPSG:3832", "resolution": 20_000, "bounds": (170, -25, -170, -10)},
}
IDS = ["plain", 'O\'Brien <&> "é"', "a|layername=b", "bell\x07\r\n", "{{ 1 }} 100%"]


def project_of(folder):
    return write_build_project(folder, STRONTIUM, scales_of(folder, STRONTIUM))


def project_text(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read("isoscape.qgs").decode()


def picture(project):
    return np.array(Image.open(f"{project}.png").convert("RGBA")).astype(int)


@pytest.fixture(scope="module")
def builds(tmp_path_factory, simulate_build):
    """Projects that were written in one place and then moved, to a folder with an awkward name."""
    root = tmp_path_factory.mktemp("builds")
    for name, grid in GRIDS.items():
        project_of(simulate_build(root / "staging" / name, **grid))
    moved = (root / "staging").rename(root / "Zoë's maps #2 & 100% (new)")
    return {name: moved / name / "isoscape.qgz" for name in GRIDS}


@pytest.fixture(scope="module")
def opened(builds, in_qgis):
    return dict(zip(builds, in_qgis(*builds.values()), strict=True))


@pytest.mark.parametrize("grid", GRIDS)
def test_every_layer_is_valid_and_renders_after_a_move(builds, opened, grid):
    layers = opened[grid]["layers"]
    assert len(layers) == 10
    for layer in layers:
        assert layer["valid"], layer
        assert layer["painted"] > 0, layer["name"]
    assert layers[-1]["source"] == str(builds[grid].with_name("width95.tif"))


@pytest.mark.parametrize(
    ("grid", "code"),
    [("eckert", "ESRI:54012"), ("european", "EPSG:3035"), ("degrees", "EPSG:4326")],
)
def test_layers_keep_their_crs(opened, grid, code):
    sites, *rasters = opened[grid]["layers"]
    assert opened[grid]["crs"] == code
    assert sites["crs"] == "EPSG:4326"
    assert {raster["crs"] for raster in rasters} == {code}


def test_a_crs_without_a_code_is_kept(opened):
    for holder in opened["custom"], opened["custom"]["layers"][-1]:
        to_map = pyproj.Transformer.from_crs("EPSG:4326", holder["wkt"], always_xy=True)
        assert to_map.transform(3.25, 46.5) == pytest.approx((0, 0), abs=1e-3)


@pytest.mark.parametrize("grid", GRIDS)
def test_all_sites_are_drawn_on_the_map(opened, grid):
    in_france = opened["eckert"]["layers"][0]["painted"]
    assert opened[grid]["layers"][0]["painted"] == pytest.approx(in_france, rel=0.15)


def test_it_opens_on_the_mean_with_the_hatches_and_the_sites(opened):
    project = opened["eckert"]
    visible = [layer["name"] for layer in project["layers"] if layer["visible"]]
    assert visible == ["Sites", "Extrapolation", "Mean"]
    assert sum(layer["exclusive"] for layer in project["layers"]) == 6
    left, bottom, right, top = project["canvas"]
    view = project["view"]
    assert (left + right, bottom + top) == pytest.approx((view[0] + view[2], view[1] + view[3]))


def test_ratio_maps_and_sites_share_one_legend(builds, opened):
    scale = scale_of(builds["eckert"].with_name("mean.tif"), "ratio")
    expected = [[label, c[:7]] for label, c in zip(scale.labels, scale.colours, strict=True)]
    sites, _, _, _, *ratios, sd, _ = opened["eckert"]["layers"]
    assert [layer["legend"] for layer in (sites, *ratios)] == [expected] * 5
    assert sd["legend"] != expected
    printed = opened["eckert"]["layout"]["legend"]
    assert [printed.count(label) for label in scale.labels] == [1] * len(scale.labels)
    assert not any("Band" in label for label in printed)


@pytest.mark.parametrize("grid", GRIDS)
def test_the_print_layout_has_a_map_a_scale_bar_and_a_graticule(builds, opened, grid):
    layout = opened[grid]["layout"]
    assert layout["title"] == "⁸⁷Sr/⁸⁶Sr isoscape"
    assert layout["has_graticule"]
    assert layout["bar_is_linked"]
    sheet = np.array(Image.open(f"{builds[grid]}.layout.png").convert("RGB")).astype(int)
    assert (np.ptp(sheet, axis=-1) > 40).mean() > 0.2


def test_sites_beyond_the_maps_range_take_the_end_colours(opened):
    lowest, _, highest = opened["eckert"]["layers"][0]["features"]
    assert (lowest, highest) == ("#440154", "#fde725")


def test_the_extrapolated_area_is_hatched_and_the_sea_is_clear(builds, opened):
    column = picture(builds["eckert"])[:, 100]
    land = column[column[:, 3] == 255, :3]
    change = np.abs(land - land[0]).max(axis=1)
    hatched = change[np.flatnonzero(change)[0] :]
    assert len(hatched) / len(land) == pytest.approx(0.25 / 0.9, abs=0.02)
    # The map's own colour shows between the lines.
    assert (hatched < 5).mean() > 0.2
    assert (hatched > 40).mean() > 0.1
    left, bottom, right, top = opened["eckert"]["view"]
    height = 1000 * min(1, (top - bottom) / (right - left)) / 1.04
    assert len(land) == pytest.approx(0.9 * height, rel=0.03)


def test_the_project_holds_no_absolute_path(builds):
    text = project_text(builds["eckert"])
    sources = [source.text for source in ElementTree.fromstring(text).iter("datasource")]
    assert all(source.startswith(("./", "file:./", "attachment:")) for source in sources)
    assert "staging" not in text


def test_every_map_gets_a_style_and_unseen_classes_are_optional(tmp_path, simulate_build):
    (simulate_build(tmp_path) / "unseen_class.tif").unlink()
    assert "unseen_class" not in project_text(project_of(tmp_path))
    assert {p.stem for p in tmp_path.glob("*.qml")} == {p.stem for p in tmp_path.glob("*.tif")}


def test_an_assignment_shows_each_specimen_with_its_own_regions(tmp_path, write_raster, in_qgis):
    (tmp_path / "posterior").mkdir()
    boxes = [shapely.box(0.1, 46.8, 0.2 + index / 10, 47) for index in range(len(IDS))]
    regions = geopandas.GeoDataFrame({"id": IDS, "level": 0.9}, geometry=boxes, crs=4326)
    regions.to_file(tmp_path / "regions.gpkg", layer="by_probability")
    (tmp_path / "find sites é.csv").write_text("id,find lon,find lat\na,0.5,46.9\nb,,\n")
    groups = []
    for index, name in enumerate(IDS):
        values = np.random.default_rng(index).dirichlet(np.ones(10_000)).reshape(100, 100)
        path = write_raster(tmp_path / "posterior" / f"é & {index}.tif", values.astype("float32"))
        write_style(path, "posterior")
        where = {"id": name, "level": 0.9}
        outline = Regions("regions.gpkg", "90%", layer="by_probability", where=where)
        groups.append(Group(name, [outline, Raster(path, name)]))
    finds = Points("find sites é.csv", "Finds", lon="find lon", lat="find lat")
    layers = [finds, Group("Specimens", groups, exclusive=True)]

    [project] = in_qgis(write_project(tmp_path, layers, title="Teeth <1>"))

    finds, outlines, maps = project["layers"][0], project["layers"][1::2], project["layers"][2::2]
    assert project["title"] == "Teeth <1>"
    assert all(layer["valid"] and layer["painted"] for layer in project["layers"])
    assert finds["features"] == ["#000000"] * 2
    assert [len(outline["features"]) for outline in outlines] == [1] * len(IDS)
    assert np.all(np.diff([outline["painted"] for outline in outlines]) > 0)
    assert [layer["visible"] for layer in maps] == [True, False, False, False, False]
    assert [maps[index]["name"] for index in (1, 4)] == [IDS[1], IDS[4]]


def test_lines_take_their_colours_from_a_column_and_carry_their_credit(tmp_path, in_qgis):
    lines = [shapely.LineString([(at, 46), (at + 1, 47)]) for at in range(3)]
    reaches = geopandas.GeoDataFrame({"mean": [0.0, 4.5, 99]}, geometry=lines, crs=4326)
    reaches.to_file(tmp_path / "reaches.gpkg")
    scale = scale_for(np.arange(11), "amount")
    cited = "Doe <b> [% 1 + 1 %] (2020). Licence: CC BY 4.0"
    credit = Attribution.of({"samples": {"path": "water.csv", "credit": cited}})
    layer = Lines("reaches.gpkg", "Mean", "mean", scale, credit=credit, highest_first=True)

    [project] = in_qgis(write_project(tmp_path, [layer]))

    [found] = project["layers"]
    assert found["painted"]
    assert found["features"] == [scale.colours[at][:7] for at in (0, 4, 9)]
    assert project["layout"]["legend"] == ["> 9", "4 to 5", "≤ 1"]
    assert found["rights"] == ["Doe <b> [% 1 + 1 %] (2020)"]
    assert found["licences"] == [cited]
    assert "Doe <b> [ % 1 + 1 %] (2020)" in project["layout"]["credits"]


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([], "at least one layer"),
        ([Raster("absent.tif", "x")], "absent.tif is not a file in"),
        ([Raster("../outside.tif", "x")], "outside.tif is not a file in"),
        ([Raster("bare.tif", "x")], "call write_style first"),
    ],
)
def test_bad_layers_are_refused_and_nothing_is_written(tmp_path, write_raster, layers, message):
    folder = tmp_path / "out"
    folder.mkdir()
    for path in folder / "bare.tif", tmp_path / "outside.tif":
        write_raster(path, np.ones((2, 2), "float32"))
    with pytest.raises(IsoscapeError, match=message):
        write_project(folder, layers)
    assert [path.name for path in folder.iterdir()] == ["bare.tif"]
