import numpy as np
import pytest
import rasterio
from scipy.special import ndtri

from isoscape import Grid
from isoscape.distribution.cells import STORED_LEVELS, encode
from isoscape.formats import layout
from isoscape.isotopes import STRONTIUM


@pytest.fixture(scope="session")
def normal_build(write_raster):
    """A build's rasters, for cells that are normal. `means` takes the longitudes and latitudes."""

    def write(folder, grid: Grid, means, sd=0.0005):
        folder.mkdir(parents=True)
        mean = means(*grid.to_lonlat(*(np.indices(grid.shape) + 0.5)))
        for name, score in {"mean": 0, "lower95": -1.96, "upper95": 1.96}.items():
            write_raster(folder / f"{name}.tif", (mean + score * sd).astype("float32"), grid)
        codes = encode(mean + sd * ndtri(STORED_LEVELS)[:, None, None], STRONTIUM)
        about = {"crs": grid.crs, "transform": grid.transform, "dtype": "uint16", "count": 7}
        with rasterio.open(
            folder / "distribution.tif", "w", "GTiff", *grid.shape[::-1], **about
        ) as it:
            it.write(codes)
            it.update_tags(**{layout.DISTRIBUTION_TAG: layout.DISTRIBUTION_FORMAT})
        return mean

    return write
