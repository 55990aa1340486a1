"""The TOML recipe that describes a build, and the catalogue entries that it can name."""

from isoscape.recipe.reading import read_recipe, validate
from isoscape.recipe.specs import (
    MOST_TREES,
    CovariateSpec,
    GeologySpec,
    MapSpec,
    ModelSpec,
    Recipe,
    RegionSpec,
    SamplesSpec,
    SourceSpec,
)

__all__ = [
    "MOST_TREES",
    "CovariateSpec",
    "GeologySpec",
    "MapSpec",
    "ModelSpec",
    "Recipe",
    "RegionSpec",
    "SamplesSpec",
    "SourceSpec",
    "read_recipe",
    "validate",
]
