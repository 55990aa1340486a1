"""A simulated landscape with a known isoscape, written as the input files of a build.

A granite massif with a schist aureole stands in the east. Ever younger sediments dip away from it
to a western coast, and a young basalt field lies on top. Bioavailable strontium is a mixture of
what each rock weathers to, sea spray and loess. The rocks' ratios are set here, not by the bedrock
model, which is therefore as imperfect a guide as it is on real ground.
"""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pyproj
import rasterio
import rasterio.features
import shapely
from numpy.typing import NDArray
from rasterio.transform import xy
from scipy import ndimage

from isoscape.bedrock.simulated import UNITS, bioavailable, scatter
from isoscape.isotopes import DEFAULT
from isoscape.runtime.files import staged, write_text
from isoscape.runtime.vectors import writable
from isoscape.tables import write_table

FILES = (
    "recipe.toml",
    "samples.csv",
    "geology.gpkg",
    "land.gpkg",
    "elevation.tif",
    "precipitation.tif",
    "sea_salt.tif",
    "dust.tif",
    "landcover.tif",
    "truth.tif",
)
SITES = 400

# The default grid of a build, so that truth.tif lines up with the map. It lies in the open
# Atlantic, where nobody will take it for a real place, and where Eckert IV has no shear.
_CRS = "ESRI:54012"
_SHAPE = (200, 250)
_TRANSFORM = rasterio.Affine(1000, 0, -125_000, 0, -1000, -3_900_000)
_LABEL = "Simulated by isoscape; not a real place"


_CONTACTS_KM = (27, 44, 62, 82, 112, 142)
_BASALT, _ALLUVIUM = 7, 8
_SUBSTRATE_SD = {"plant": 1.0, "soil": 1.3, "water": 0.8, "snail": 0.7}

_RECIPE = """\
# A SIMULATED landscape: no file here describes a real place. truth.tif is its true isoscape.
# To map your own region, copy this recipe and point it at your files. Paths are relative to it.

[region]
bounds = {bounds}  # west, south, east, north, in degrees
resolution = 1000  # metres
mask = "land.gpkg"  # polygons to map

[samples]
path = "samples.csv"  # or Excel; the usual headings for place and ratio are found by themselves
credit = "Simulated samples, of no real place"  # for your own: who measured them, and the licence

[geology]
path = "geology.gpkg"
lithology = "lithology"  # a column of free text or GLiM codes
min_age = "min_age"  # in Ma; for names such as "Late Jurassic", write age = "COLUMN" instead
max_age = "max_age"

# A table per raster, in any projection and resolution.
[covariates.elevation]
path = "elevation.tif"

[covariates.precipitation]
path = "precipitation.tif"

[covariates.sea_salt]
path = "sea_salt.tif"
transform = "log"

[covariates.dust]
path = "dust.tif"
transform = "log"

[covariates.landcover]
path = "landcover.tif"
categorical = true  # 1 farmland, 2 forest, 3 moor

[model]
trees = 200  # 500 by default; fewer are quicker
seed = 0
intervals = "same-survey"  # leave this out for teeth, or for anyone else's samples
"""


@dataclass(frozen=True)
class _Terrain:
    land: NDArray[np.bool_]
    unit: NDArray[np.uint8]
    covariates: dict[str, NDArray]
    truth: NDArray[np.float64]


def write_landscape(folder: Path, seed: int = 0) -> Path:
    """Write the samples, the layers and the recipe of a simulated landscape of 250 by 200 km.

    Parameters
    ----------
    folder
        Where to write the files.
    seed
        The same seed gives the same result.

    Returns
    -------
    pathlib.Path
        The landscape's recipe.

    Examples
    --------
    >>> from isoscape.simulation import write_landscape
    >>> write_landscape(Path("landscape")).name
    'recipe.toml'
    """
    random = np.random.default_rng(seed)
    landscape = _simulate(random)
    folder.mkdir(parents=True, exist_ok=True)
    write_table(_sample(landscape, random), folder / "samples.csv")
    geology = _polygons(landscape.unit, landscape.land)
    legend = pd.DataFrame(UNITS)[["lithology", "min_age", "max_age"]]
    _write_layer(geology.join(legend, on="unit"), folder / "geology.gpkg")
    _write_layer(geology[["geometry"]].dissolve(), folder / "land.gpkg")
    for name, values in landscape.covariates.items():
        _write_raster(values, folder / f"{name}.tif")
    _write_raster(np.where(landscape.land, landscape.truth, np.nan), folder / "truth.tif")
    write_text(folder / "recipe.toml", _RECIPE.format(bounds=_bounds(geology)))
    return folder / "recipe.toml"


def _simulate(random: np.random.Generator) -> _Terrain:
    def noise(km: float) -> NDArray[np.float64]:
        """A smooth random field with features of about that size and a standard deviation of 1."""
        field = ndimage.gaussian_filter(random.standard_normal(_SHAPE), km)
        return (field - field.mean()) / field.std()

    south, east = np.indices(_SHAPE)
    from_core = np.hypot(east - 185, 1.15 * (south - 85)) + 6 * noise(14) + 1.5 * noise(4)
    shore = np.hypot((east - 133) / 112, (south - 100) / 88) + 0.05 * noise(12) + 0.015 * noise(3)
    land = ndimage.binary_fill_holes(shore < 0.97)
    inland = ndimage.distance_transform_edt(land)
    from_volcano = np.hypot(east - 128, south - 140) + 3 * noise(5)
    from_river = np.abs(south - 78 + 0.12 * (east - 160) + 7 * np.sin(east / 13) + 2 * noise(8))

    unit = np.digitize(from_core, _CONTACTS_KM).astype(np.uint8)
    unit[from_volcano < 16] = _BASALT
    unit[from_river < (165 - east) / 30] = _ALLUVIUM

    relief = (
        150 + 1300 * np.exp(-((from_core / 60) ** 2)) + 600 * np.exp(-from_volcano.clip(0) / 12)
    )
    valley = 1 - 0.6 * np.exp(-((from_river / 7) ** 2))
    elevation = relief * valley * np.exp(0.15 * noise(3)) * -np.expm1(-inland / 10)
    precipitation = 950 - 1.6 * east + 0.8 * ndimage.gaussian_filter(elevation, 4) + 40 * noise(20)
    sea_salt = (1 + 14 * np.exp(-inland / 12)) * np.exp(-east / 300 + 0.1 * noise(15))
    dust = 2 * np.exp(-south / 110 + 0.35 * noise(18))
    landcover = 1 + np.digitize(elevation + 110 * noise(3), (380, 950))

    truth = bioavailable(unit, noise(6), precipitation, sea_salt, dust)
    covariates = {
        "elevation": np.where(land, elevation, np.nan),
        "precipitation": precipitation,
        "sea_salt": sea_salt,
        "dust": dust,
        "landcover": (landcover * land).astype(np.uint8),
    }
    return _Terrain(land, unit, covariates, truth)


def _sample(landscape: _Terrain, random: np.random.Generator) -> pd.DataFrame:
    """One to three substrates at each site, with the scatter of real samples."""
    cells = random.choice(np.flatnonzero(landscape.land), SITES, replace=False)
    row, column = np.unravel_index(cells, _SHAPE)
    within = random.uniform(0.1, 0.9, (2, SITES))
    lon, lat = _to_degrees(*xy(_TRANSFORM, row + within[0], column + within[1], offset="ul"))
    samples = []
    for site, truth in enumerate(landscape.truth[row, column]):
        for substrate in random.choice(list(_SUBSTRATE_SD), random.integers(1, 4), replace=False):
            ratio = random.normal(truth, scatter(truth) * _SUBSTRATE_SD[substrate])
            name = f"simulated-{site + 1:03}-{substrate}"
            samples.append((name, lon[site], lat[site], ratio, substrate))
    columns = ["id", "lon", "lat", DEFAULT.name, "substrate"]
    return pd.DataFrame(samples, columns=columns).round(DEFAULT.decimals)


def _to_degrees(x: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
    return pyproj.Transformer.from_crs(_CRS, "EPSG:4326", always_xy=True).transform(x, y)


def _bounds(layer: gpd.GeoDataFrame) -> list[float]:
    margin = np.array([-0.05, -0.05, 0.05, 0.05])
    return (layer.to_crs("EPSG:4326").total_bounds + margin).round(2).tolist()


def _polygons(unit: NDArray[np.uint8], land: NDArray[np.bool_]) -> gpd.GeoDataFrame:
    shapes = list(rasterio.features.shapes(unit, mask=land, transform=_TRANSFORM))
    geometry = [shapely.geometry.shape(outline) for outline, _ in shapes]
    return gpd.GeoDataFrame(
        {"unit": [int(value) for _, value in shapes]}, geometry=geometry, crs=_CRS
    )


def _write_layer(layer: gpd.GeoDataFrame, path: Path) -> None:
    # With a fixed date, the same seed gives the same bytes, and an interrupted demo can carry on.
    pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": "2000-01-01T00:00:00.000Z"})
    try:
        with staged(path) as temporary, writable(temporary, path.name) as name:
            layer.to_file(name, layer=path.stem, layer_options={"DESCRIPTION": _LABEL})
    finally:
        pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": None})


def _write_raster(values: NDArray, path: Path) -> None:
    dtype, nodata = ("uint8", 0) if values.dtype == np.uint8 else ("float32", np.nan)
    grid = {"height": _SHAPE[0], "width": _SHAPE[1], "crs": _CRS, "transform": _TRANSFORM}
    with (
        staged(path) as temporary,
        rasterio.open(temporary, "w", "GTiff", count=1, dtype=dtype, nodata=nodata, **grid) as file,
    ):
        file.write(values.astype(dtype), 1)
        file.set_band_description(1, f"{path.stem} (simulated)")
        file.update_tags(TIFFTAG_IMAGEDESCRIPTION=_LABEL)
