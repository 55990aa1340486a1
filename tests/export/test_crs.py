import pytest

from isoscape import IsoscapeError
from isoscape.export.crs import check_storable


def test_a_crs_that_a_geotiff_would_lose_is_refused():
    for crs in ("ESRI:54012", "EPSG:4326", "EPSG:8857", "+proj=laea +lat_0=45 +lon_0=7"):
        check_storable(crs)
    with pytest.raises(IsoscapeError, match="cannot hold the CRS"):
        check_storable("+proj=healpix +datum=WGS84")
