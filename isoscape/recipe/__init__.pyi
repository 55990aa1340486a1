from .reading import read_recipe, validate
from .specs import (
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
