"""A coordinate reference system as other programs want it written."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import pyproj
import rasterio
from affine import Affine

from isoscape.errors import IsoscapeError


@dataclass(frozen=True)
class CrsNames:
    """`code` is such as "ESRI:54012", or None for a CRS that no authority lists."""

    name: str
    code: str | None
    wkt: str


@cache
def crs_names(text: str) -> CrsNames:
    """The name, code and WKT2 of any CRS that PROJ knows."""
    crs = pyproj.CRS(text)
    authority = None if _is_a_frame(crs) else crs.to_authority()
    return CrsNames(crs.name, ":".join(authority) if authority else None, crs.to_wkt())


def _is_a_frame(crs: Any) -> bool:
    """Whether it is what `framing.centred_on` gives, for which a long search would find no code."""
    method = crs.coordinate_operation and crs.coordinate_operation.method_name
    return method == "Lambert Azimuthal Equal Area" and "Unknown based on WGS" in crs.datum.name


@cache
def check_storable(crs: str) -> None:
    """Stop unless a GeoTIFF can hold the CRS."""
    cell = {"height": 1, "width": 1, "count": 1, "dtype": "uint8", "transform": Affine.scale(2, -2)}
    with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as file:
        file.open(driver="GTiff", crs=crs, **cell).close()
        with file.open() as stored:
            if not stored.crs or not (stored.crs.is_projected or stored.crs.is_geographic):
                raise IsoscapeError(
                    f"A GeoTIFF cannot hold the CRS {crs[:80]!r}; choose another, such as one "
                    "with an EPSG code."
                )
