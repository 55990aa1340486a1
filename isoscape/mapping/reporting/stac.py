"""A build's STAC item: where the maps are, what they were made from, and with what."""

import hashlib
import json
import math
import platform
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyproj
import pystac
import rasterio
import shapely

from isoscape.degrees import Bounds, split_at_antimeridian
from isoscape.export.crs import crs_names
from isoscape.export.figures.scales import Scale
from isoscape.formats import layout
from isoscape.mapping.provenance import Source, provenance
from isoscape.recipe import Recipe
from isoscape.runtime.digests import checksum
from isoscape.runtime.files import write_text

EXTENSIONS = (
    "https://stac-extensions.github.io/projection/v2.0.0/schema.json",
    "https://stac-extensions.github.io/raster/v1.1.0/schema.json",
    "https://stac-extensions.github.io/file/v2.1.0/schema.json",
)

_LIBRARIES = (
    *("isoscape", "dask", "geopandas", "numba", "numpy", "pandas", "pyproj", "quantile-forest"),
    *("rasterio", "scikit-learn", "scipy", "shapely", "xarray"),
)


def write_item(
    folder: Path,
    recipe: Recipe,
    checksums: Mapping[Source, str | None],
    colours: Scale,
    known: Mapping[str, str] | None = None,
) -> Path:
    """Write `item.json` for the files that are in `folder`, so call it last.

    `checksums` holds each input's SHA-256 by its path; an address may have none. Outputs whose
    SHA-256 is `known`, by name, are not read again. `colours` are those of the mean.
    """
    made_from = provenance(recipe, checksums)
    label = recipe.quantity.label
    properties = {
        "title": f"{label} isoscape",
        "description": f"{label} and its uncertainty, predicted by a quantile regression forest.",
        **_projection(folder / layout.raster_file("mean")),
        "isoscape:format": layout.ITEM_FORMAT,
        "isoscape:recipe": made_from.recipe,
        "isoscape:inputs": made_from.inputs,
        "isoscape:versions": _versions(),
        "isoscape:colours": asdict(colours),
    }
    # Where an input has no checksum, only the maps tell this build from one on another version.
    distinct = properties if all(checksums.values()) else [properties, known]
    item = pystac.Item(
        id=f"isoscape-{hashlib.sha256(json.dumps(distinct).encode()).hexdigest()[:12]}",
        geometry=_footprint(recipe.region.bounds),
        bbox=list(recipe.region.bounds),
        datetime=datetime.now(UTC).replace(microsecond=0),
        properties=properties,
        stac_extensions=list(EXTENSIONS),
        assets={
            Path(name).stem: _asset(folder / name, label, known or {})
            for name in layout.ASSETS
            if (folder / name).exists()
        },
    )
    document = item.to_dict(include_self_link=False)
    write_text(folder / layout.ITEM, json.dumps(document, indent=2, allow_nan=False) + "\n")
    return folder / layout.ITEM


def _footprint(bounds: Bounds) -> dict[str, Any]:
    """GeoJSON wants a shape cut in two where it crosses the antimeridian."""
    boxes = [shapely.box(*box) for box in split_at_antimeridian(bounds) if box[0] < box[2]]
    shape = boxes[0] if len(boxes) == 1 else shapely.MultiPolygon(boxes)
    return json.loads(shapely.to_geojson(shape))


def _projection(path: Path) -> dict[str, Any]:
    with rasterio.open(path) as raster:
        crs = crs_names(raster.crs.to_wkt(version="WKT2_2019"))
        return {
            "proj:code": crs.code,
            "proj:wkt2": crs.wkt,
            "proj:shape": list(raster.shape),
            "proj:transform": list(raster.transform[:6]),
            "proj:bbox": list(raster.bounds),
        }


def _versions() -> dict[str, str]:
    return {
        **{name: version(name) for name in _LIBRARIES},
        "python": platform.python_version(),
        "gdal": rasterio.__gdal_version__,
        "proj": pyproj.proj_version_str,
    }


def _asset(path: Path, label: str, known: Mapping[str, str]) -> pystac.Asset:
    title, media_type, role = layout.ASSETS[path.name]
    fields = _raster_fields(path) if media_type == layout.COG else {}
    # Users save their own changes to the QGIS project.
    if role != "style":
        digest = known.get(path.name) or checksum(path)
        # A multihash: 0x12 is SHA-256, and 0x20 its length.
        fields |= {"file:size": path.stat().st_size, "file:checksum": f"1220{digest}"}
    return pystac.Asset(
        f"./{path.name}", title.format(label=label), None, media_type, [role], fields
    )


def _raster_fields(path: Path) -> dict[str, Any]:
    """STAC 1.1's own fields, and the raster extension's, which many readers still look for."""
    with rasterio.open(path) as raster:
        values: dict[str, Any] = {"data_type": raster.dtypes[0]}
        if raster.nodata is not None:
            values["nodata"] = raster.nodata if math.isfinite(raster.nodata) else str(raster.nodata)
        return {
            **values,
            "bands": [
                {"name": description or f"band {index}"}
                for index, description in enumerate(raster.descriptions, 1)
            ],
            "raster:bands": [
                {**values, "scale": scale, "offset": offset}
                for scale, offset in zip(raster.scales, raster.offsets, strict=True)
            ],
        }
