"""The 87Sr/86Sr of bedrock, from its lithology and age."""

from isoscape.bedrock.ages import age_range
from isoscape.bedrock.lithology import CLASSES
from isoscape.bedrock.radiogenic import seawater
from isoscape.bedrock.units import LAYERS, BedrockRatio, bedrock_ratio, model_units

__all__ = [
    "CLASSES",
    "LAYERS",
    "BedrockRatio",
    "age_range",
    "bedrock_ratio",
    "model_units",
    "seawater",
]
