"""A map of lithology that has no ages, such as GLiM, dated by another map.

Two maps never draw a contact in the same place, so a plain overlay would give the rim of an old
granite the age of the young sediments beside it. Where the maps disagree on the family of rock,
the age comes from the nearest dated unit of the right family instead.
"""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from isoscape.bedrock.units import MapUnit, lithology_groups, read_units
from isoscape.catalogue.area import Area, bounds_of, patches_of
from isoscape.catalogue.geology.units import NoUnitsError, polygonal, write_units
from isoscape.grid import LONLAT
from isoscape.rasters.features import read_features
from isoscape.recipe import MapSpec
from isoscape.runtime.vectors import readable

AGES = ["min_age", "max_age"]
SEARCH_DEGREES = 0.5
VERSION = 4
"""Raise this when the same maps give another result, so that the cached one is not reused."""

# Coarse maps do not tell plutons from the gneiss around them. Loose sediment has no family here:
# it is mostly made of the rocks nearby, so it takes the age of whatever lies beneath.
_FAMILIES = {
    **dict.fromkeys(["ss", "sm", "sc", "ev"], "sedimentary"),
    **dict.fromkeys(["va", "vi", "vb", "py"], "volcanic"),
    **dict.fromkeys(["pa", "pi", "pb", "mt"], "crystalline"),
}


def lithology_columns(spec: MapSpec) -> list[str]:
    """What the combined map calls the columns of lithology."""
    return [f"lithology_{number}" for number, _ in enumerate(lithology_groups(spec), start=1)]


def combine(key: str, undated: MapSpec, dated: MapSpec, area: Area, target: Path) -> None:
    """Write the units of `undated`, cut where the age changes, as a `DatedSpec` reads them."""
    units = _read(key, undated, area)
    ages = _read(f"{key}.dated", dated, area).dropna(subset=AGES).reset_index(drop=True)
    # In the region itself, the legend has to list the units so that the user can date them.
    if ages.empty and patches_of(area):
        raise NoUnitsError(f"{key}.dated: no unit of {dated.path} has an age near the sites.")
    known = units["min_age"].notna()
    pieces = _dated(units[~known].reset_index(drop=True), ages)
    combined = pd.concat([units[known].assign(age_from="own"), pieces])
    # Where a map's polygons overlap the later one counts, so their order has to last.
    combined = combined.sort_values("order", kind="stable").drop(columns=["order", "family"])
    write_units(combined, target)


def credit_ages(combined: Path) -> str:
    """Say how many of a combined map's ages are doubtful."""
    origins = pyogrio.read_dataframe(readable(combined), columns=["age_from"], read_geometry=False)
    doubtful = (origins["age_from"] == "other family").mean()
    return f"{doubtful:.0%} of the polygons have the age of another family of rock"


def _read(key: str, spec: MapSpec, area: Area) -> gpd.GeoDataFrame:
    """Single polygons in degrees, with their lithology, family and ages."""
    bounds, patches = bounds_of(area), patches_of(area)
    features = read_features(
        key,
        spec.path,
        bounds,
        layer=spec.layer,
        crs=spec.crs,
        columns=spec.columns,
        patches=patches,
    )
    kinds, found = read_units(features.attributes, spec, f"{key}: {spec.path}")
    shapes, rows = features.in_degrees(bounds)
    if not len(shapes):
        raise NoUnitsError(f"{key}: {spec.path} has no unit in the region.")
    columns = [*lithology_columns(spec), "age_text", "family", *AGES]
    units = pd.DataFrame([_described(unit) for unit in found], columns=columns)
    units = units.take(kinds[rows]).reset_index(drop=True).reset_index(names="order")
    return gpd.GeoDataFrame(units, geometry=polygonal(shapes), crs=LONLAT)


def _described(unit: MapUnit) -> tuple[object, ...]:
    """Its family is "" if it has none or is not known."""
    family = _FAMILIES.get(unit.lithology.glim, "") if unit.lithology else ""
    ages = unit.ages if unit.is_dated else None
    return *unit.texts, unit.age_text, family, *(ages or (np.nan, np.nan))


def _dated(units: gpd.GeoDataFrame, ages: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    shapes, unit, source = _overlay(units.geometry.to_numpy(), ages.geometry.to_numpy())
    own, families = units["family"].to_numpy()[unit], ages["family"].to_numpy()
    covered, beneath = source >= 0, np.append(families, "")[source]
    agrees = covered & ((own == beneath) | (own == "") | (beneath == ""))
    origin = np.where(agrees, "overlap", "other family").astype(object)
    for family in np.unique(own[~agrees]):
        wanted = np.flatnonzero(~agrees & (own == family))
        fitting = (families == family) | (families == "") | (family == "")
        found, nearest = _nearest(shapes[wanted], ages[fitting])
        source[wanted[found]], origin[wanted[found]] = nearest, "nearby"
    origin[source < 0] = "none"
    pieces = units.take(unit).reset_index(drop=True).set_geometry(shapes, crs=LONLAT)
    pieces[AGES] = ages[AGES].reindex(source).to_numpy()
    return pieces.assign(age_from=origin)


def _overlay(units: np.ndarray, dated: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pieces of the units, each one's unit, and the dated polygon over it (-1 for none)."""
    shapely.prepare(dated)
    source, unit = shapely.STRtree(units).query(dated, predicate="intersects")
    shapes = units[unit]
    # Most units of a detailed map lie within one unit of a coarse map, and need no cutting.
    cut = ~shapely.contains(dated[source], shapes)
    shapes[cut] = polygonal(shapely.intersection(shapes[cut], dated[source[cut]]))
    covered = np.bincount(unit, shapely.area(shapes), len(units))
    bare = np.flatnonzero(covered < (1 - 1e-6) * shapely.area(units))
    over = pd.Series(source).groupby(unit).indices
    rest = [units[at] - shapely.union_all(dated[source[over.get(at, [])]]) for at in bare]
    shapes = np.concatenate([shapes, polygonal(np.array(rest, dtype=object))])
    unit, source = np.concatenate([unit, bare]), np.concatenate([source, np.full(len(bare), -1)])
    kept = ~shapely.is_empty(shapes)
    return shapes[kept], unit[kept], source[kept]


def _nearest(shapes: np.ndarray, ages: gpd.GeoDataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Which shapes have a dated unit near their middle, and that unit's label."""
    found, nearest = shapely.STRtree(ages.geometry.to_numpy()).query_nearest(
        shapely.point_on_surface(shapes), max_distance=SEARCH_DEGREES, all_matches=False
    )
    return found, ages.index.to_numpy()[nearest]
