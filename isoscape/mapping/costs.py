"""Roughly how much CPU time a build takes.

The rates come from builds on an AMD EPYC; docs/evidence/full-resolution.md compares them.
"""

import re
from collections.abc import Sequence

from isoscape.degrees import KM_PER_DEGREE
from isoscape.recipe import CovariateSpec, Recipe
from isoscape.recipe.entries import find_entry
from isoscape.stack.raster import RasterSource

SECONDS_TO_START = 9
"""Imports, inputs and the report, which take one core."""
_SECONDS_A_SITE_AND_TREE = 8e-6
_SECONDS_A_CELL = 1e-6
_SECONDS_A_CELL_AND_TREE = 1.6e-9
_SECONDS_A_PIXEL = 7e-8

_KM_IN = {"m": 1e-3, "km": 1, "arcsec": KM_PER_DEGREE / 3600, "arcmin": KM_PER_DEGREE / 60}
_LENGTH = re.compile(rf"([\d.]+) ({'|'.join(_KM_IN)})")
_COARSE_KM = 100


def build_seconds(
    sites: int, trees: int, cells: int, cell_km: float, pixels_km: Sequence[float]
) -> float:
    """For sources whose pixels have the sides `pixels_km`, without variable selection."""
    pixels = sum((cell_km / side) ** 2 for side in pixels_km)
    a_cell = _SECONDS_A_CELL + trees * _SECONDS_A_CELL_AND_TREE + pixels * _SECONDS_A_PIXEL
    return SECONDS_TO_START + sites * trees * _SECONDS_A_SITE_AND_TREE + cells * a_cell


def pixel_sides_km(recipe: Recipe) -> list[float]:
    """A pixel's side in each raster: by the catalogue's word, or by the user's own file."""
    return [_side_km(name, spec) for name, spec in recipe.covariates.items() if spec.path]


def _side_km(name: str, spec: CovariateSpec) -> float:
    if not spec.catalogue:
        return RasterSource.open(name, spec).grid.cell_km
    length = _LENGTH.fullmatch(find_entry(spec.catalogue).resolution)
    return float(length[1]) * _KM_IN[length[2]] if length else _COARSE_KM
