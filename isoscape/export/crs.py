"""A coordinate reference system as other programs want it written."""

from dataclasses import dataclass
from functools import cache

import pyproj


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
    authority = crs.to_authority()
    return CrsNames(crs.name, ":".join(authority) if authority else None, crs.to_wkt())
