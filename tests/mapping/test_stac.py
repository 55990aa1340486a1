import hashlib
import json
import shutil
from importlib.resources import files
from pathlib import Path

import numpy as np
import pyproj
import pystac
import pytest
import rasterio
import shapely
from jsonschema import Draft7Validator, ValidationError
from pystac.validation.local_validator import get_local_schema_cache
from referencing import Registry, Resource

import isoscape
from isoscape.export.figures.scales import scale_of
from isoscape.mapping.reporting.stac import write_item
from isoscape.recipe import read_recipe

RECIPE = """
[region]
bounds = {bounds}
[samples]
path = "samples.csv"
ratio = "87Sr/86Sr"
[covariates.height]
path = "a/layer.tif"
nodata = nan
[covariates.rain]
path = "b/layer.tif"
[covariates.snow]
path = "b/layer.tif"
band = 2
"""
INPUTS = {"samples.csv": "1" * 64, "a/layer.tif": "2" * 64, "b/layer.tif": "3" * 64}


def validate(item):
    """Against the schemas that pystac bundles. The registry fetches nothing."""
    schemas = get_local_schema_cache()
    registry = Registry().with_resources(
        (address, Resource.from_contents(schema)) for address, schema in schemas.items()
    )
    core = schemas["https://schemas.stacspec.org/v1.1.0/item-spec/json-schema/item.json"]
    Draft7Validator(core, registry=registry).validate(item)
    for address in item["stac_extensions"]:
        name, release = address.split("/")[-3:-1]
        text = (files("pystac.extensions") / "json-schema" / name / f"{release}.json").read_text(
            "utf-8"
        )
        Draft7Validator(json.loads(text), registry=registry).validate(item)


@pytest.fixture
def build(tmp_path, simulate_build):
    def build(bounds=(0, 44, 6, 48), **grid):
        home = tmp_path / "alice"
        for name in INPUTS:
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).touch()
        (home / "recipe.toml").write_text(RECIPE.format(bounds=list(bounds)))
        folder = simulate_build(home / "staging", bounds, **grid)
        (folder / "private notes.txt").touch()
        checksums = {str((home / name).resolve()): digest for name, digest in INPUTS.items()}
        colours = scale_of(folder / "mean.tif", "ratio")
        return write_item(folder, read_recipe(home / "recipe.toml"), checksums, colours)

    return build


def load(path):
    return json.loads(path.read_text(), parse_constant=pytest.fail)


def test_the_item_is_valid_stac(build):
    item = load(build())
    assert item["stac_version"] == "1.1.0"
    validate(item)
    for field in "proj:shape", "datetime":
        with pytest.raises(ValidationError):
            validate(item | {"properties": item["properties"] | {field: 1}})


def test_assets_are_found_and_verified_after_a_move(build, tmp_path):
    folder = shutil.move(build().parent, tmp_path / "moved")
    item = pystac.Item.from_file(folder / "item.json")
    assert len(item.assets) == 9
    for asset in item.assets.values():
        path = folder / asset.href
        assert Path(asset.get_absolute_href()) == path
        assert asset.ext.file.checksum == "1220" + hashlib.sha256(path.read_bytes()).hexdigest()
        assert asset.ext.file.size == path.stat().st_size
    mean = item.assets["mean"]
    assert (mean.media_type, mean.roles) == (pystac.MediaType.COG, ["data"])
    assert (mean.extra_fields["data_type"], mean.extra_fields["nodata"]) == ("float32", "nan")
    assert item.assets["unseen_class"].ext.raster.bands[0].nodata == 255


def test_the_projection_is_the_rasters(build):
    path = build()
    projection = pystac.Item.from_file(path).ext.proj
    assert projection.code == "ESRI:54012"
    assert pyproj.CRS(projection.wkt2).equals("ESRI:54012")
    with rasterio.open(path.with_name("sd.tif")) as raster:
        assert projection.shape == [raster.height, raster.width]
        assert rasterio.Affine(*projection.transform) == raster.transform


def test_a_crs_without_a_code_is_given_as_text(build):
    item = load(build(crs="+proj=laea +lat_0=46.5 +lon_0=3.25 +datum=WGS84"))
    validate(item)
    assert item["properties"]["proj:code"] is None
    assert "46.5" in item["properties"]["proj:wkt2"]


def test_it_records_the_recipe_the_checksums_and_the_versions(build):
    properties = load(build())["properties"]
    recipe, versions = properties["isoscape:recipe"], properties["isoscape:versions"]
    assert (recipe["samples"]["path"], recipe["samples"]["ratio"]) == ("samples.csv", "87Sr/86Sr")
    assert recipe["covariates"]["height"]["nodata"] == "nan"
    assert recipe["model"]["trees"] == 500
    assert [tuple(entry.values()) for entry in properties["isoscape:inputs"]] == [
        ("samples.csv", "1" * 64, ["samples.path"]),
        ("layer.tif", "2" * 64, ["covariates.height.path"]),
        ("layer.tif", "3" * 64, ["covariates.rain.path", "covariates.snow.path"]),
    ]
    assert (versions["isoscape"], versions["numpy"]) == (isoscape.__version__, np.__version__)


def test_it_names_no_folder_and_no_other_file(build, tmp_path):
    text = build().read_text()
    assert not [word for word in ("alice", "staging", "private", tmp_path.name) if word in text]


def test_the_id_follows_what_was_built(build):
    first, again, other = (load(build((0, 44, east, 48)))["id"] for east in (6, 6, 7))
    assert first == again != other


@pytest.mark.parametrize(
    ("bounds", "inside", "outside", "parts"),
    [
        ((170, -25, -170, -10), [175, -175], [0, 160], 2),
        ((180, -25, -170, -10), [-175], [175], 1),
        ((-180, -25, 180, -10), [-179, 0, 179], [], 1),
    ],
)
def test_the_footprint_is_cut_at_the_antimeridian(build, bounds, inside, outside, parts):
    item = load(build(bounds, resolution=100_000))
    validate(item)
    footprint = shapely.geometry.shape(item["geometry"])
    assert item["bbox"] == list(bounds)
    assert footprint.is_valid
    assert [part.exterior.is_ccw for part in shapely.get_parts(footprint)] == [True] * parts
    assert shapely.contains_xy(footprint, inside, -20).all()
    assert not shapely.contains_xy(footprint, outside, -20).any()
