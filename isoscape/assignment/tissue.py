"""Linear calibrations from a map's values to a tissue's."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from isoscape.errors import IsoscapeError


@dataclass(frozen=True)
class Tissue:
    """tissue = intercept + slope x map, with a scatter `sd` beyond the map's and the lab's.

    Parameters
    ----------
    intercept
        The tissue's value where the map is 0.
    slope
        The tissue's rise for each unit of the map.
    sd
        The scatter about that line.
    """

    intercept: float = 0.0
    slope: float = 1.0
    sd: float = 0.0

    def __post_init__(self) -> None:
        finite = math.isfinite(self.intercept + self.slope + self.sd)
        if not (finite and self.slope > 0 and self.sd >= 0):
            raise IsoscapeError(
                f"A tissue calibration needs a slope above 0 and an SD of 0 or more; got intercept "
                f"{self.intercept:g}, slope {self.slope:g} and SD {self.sd:g}."
            )

    def on_map(self, value: float, sd: float) -> tuple[float, float]:
        """A measurement and its error, scatter included, in the map's units.

        Parameters
        ----------
        value
            A measurement, in the tissue's units.
        sd
            Its own SD.
        """
        return (value - self.intercept) / self.slope, math.hypot(sd, self.sd) / self.slope

    @classmethod
    def fit(
        cls, values: ArrayLike, map_means: ArrayLike, map_sds: ArrayLike = 0, sds: ArrayLike = 0
    ) -> "Tissue":
        """Least squares on samples of known origin, weighted by their precision if all state it.

        The scatter is the part of the residuals' variance that `map_sds` and `sds` do not explain.

        Parameters
        ----------
        values
            The samples' measurements.
        map_means
            The map's mean at each origin.
        map_sds
            Its SD there.
        sds
            The measurements' own SDs.
        """
        columns = np.array(np.broadcast_arrays(values, map_means, map_sds, sds), float)
        if not np.isfinite(columns).all() or len(np.unique(columns[1])) < 3:
            raise IsoscapeError(
                "A tissue calibration needs three or more places with different map values, "
                "and no missing value."
            )
        y, x, map_errors, errors = columns
        slope, intercept = np.polyfit(x, y, 1, w=1 / errors if errors.all() else None)
        variance = np.square(y - intercept - slope * x).sum() / (len(y) - 2)
        explained = np.mean(np.square(slope * map_errors) + np.square(errors))
        return cls(float(intercept), float(slope), math.sqrt(max(variance - explained, 0)))
