import geopandas as gpd
import pytest
import shapely

from isoscape import IsoscapeError
from isoscape.cli.assign import SpecimenTable
from isoscape.rasters.features import read_polygons


def test_flags_become_keywords():
    options = SpecimenTable(["a"], ["Size=<=63", "Year=1", "Year=2"], lon="X", error=["u=2se%"])
    where = {"Size": "<=63", "Year": ["1", "2"]}
    assert options.keywords() == {"sheet": "a", "where": where, "lon": "X", "error": {"u": "2se%"}}
    with pytest.raises(IsoscapeError, match="--where takes COLUMN=VALUE"):
        SpecimenTable(where=["Year"]).keywords()


def test_advice_on_a_second_table_does_not_offer_the_firsts_options(tmp_path):
    land = gpd.GeoSeries([shapely.box(0, 0, 1, 1)], crs="EPSG:4326")
    for layer in ("north", "south"):
        land.to_file(tmp_path / "land.gpkg", layer=layer)
    with pytest.raises(IsoscapeError, match=r"layers north, south.*change this file itself"):
        read_polygons(tmp_path / "land.gpkg")
