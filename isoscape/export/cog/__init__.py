"""Cloud-optimised GeoTIFFs, assembled once from tiles that are already compressed."""

from isoscape.export.cog.pyramid import TILE
from isoscape.export.cog.tiles import Bands
from isoscape.export.cog.writing import GDAL_CACHE_BYTES, assemble, write_cog

__all__ = ["GDAL_CACHE_BYTES", "TILE", "Bands", "assemble", "write_cog"]
