"""The quantile regression forest: fitted by quantile-forest, predicted by our own kernel."""

from isoscape.forest.calibration import Calibration
from isoscape.forest.fitting import ForestSettings
from isoscape.forest.model import LEVELS, MAPS, Forest, maps_of

__all__ = ["LEVELS", "MAPS", "Calibration", "Forest", "ForestSettings", "maps_of"]
