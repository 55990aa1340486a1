"""Linear calibrations from a map's values to a tissue's."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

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
        The scatter among individuals from one place.
    shared_sd
        The line's own error, which all individuals share, where the map is at `centre`.
    slope_sd
        The error of the slope, by which the line's error grows away from `centre`.
    centre
        The map's value at which the line is best known.
    averages_out
        Whether `sd` shrinks in a group's mean. One sample from each place cannot show that.
    source
        Where the numbers come from, for the report.
    """

    intercept: float = 0.0
    slope: float = 1.0
    sd: float = 0.0
    shared_sd: float = 0.0
    slope_sd: float = 0.0
    centre: float = 0.0
    averages_out: bool = True
    source: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        errors = self.sd, self.shared_sd, self.slope_sd
        finite = math.isfinite(self.intercept + self.slope + self.centre + sum(errors))
        if not (finite and self.slope > 0 and min(errors) >= 0):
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
        mapped = (value - self.intercept) / self.slope
        line = self.shared_sd, self.slope_sd * (mapped - self.centre)
        return mapped, math.hypot(sd, self.sd, *line) / self.slope

    def of_mean(self, count: int) -> "Tissue":
        """The calibration for the mean of individuals from one place.

        Parameters
        ----------
        count
            How many they are.
        """
        return replace(self, sd=self.sd / math.sqrt(count)) if self.averages_out else self

    @classmethod
    def fit(
        cls, values: ArrayLike, map_means: ArrayLike, map_sds: ArrayLike = 0, sds: ArrayLike = 0
    ) -> "Tissue":
        """Least squares on samples of known origin, weighted by their precision if all state it.

        The scatter is the part of the residuals' variance that `map_sds` and `sds` do not explain.
        The line is as uncertain as the number of places makes it, since the samples of one place
        share their errors, and few places widen every error by Student's t.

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
        residuals = y - intercept - slope * x
        places, place, counts = np.unique(x, return_inverse=True, return_counts=True)
        means = np.bincount(place, residuals) / counts
        between = np.square(means).sum() / (len(places) - 2)
        widening = (stdtrit(len(places) - 2, 0.975) / ndtri(0.975)) ** 2
        of_map, of_laboratory = np.mean(np.square(slope * map_errors)), np.mean(np.square(errors))
        if repeats := len(y) - len(places):
            within = np.square(residuals - means[place]).sum() / repeats
            own, shared = within - of_laboratory, widening * between - within * np.mean(1 / counts)
            own, shared = own + min(shared, 0), shared - of_map
        else:
            own, shared = widening * between - of_map - of_laboratory, 0.0
        return cls(
            float(intercept),
            float(slope),
            math.sqrt(max(own, 0)),
            math.sqrt(max(shared, 0) + widening * between / len(places)),
            math.sqrt(widening * between / (len(places) * places.var())),
            float(places.mean()),
            bool(repeats),
            f"a line fitted to {len(y):,} samples of known origin from {len(places):,} places",
        )
