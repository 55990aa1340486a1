"""What an assignment assumes, beyond the map of its first isotope."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import pandas as pd

from isoscape.assignment.landscape.maps import (
    Isotope,
    RasterLike,
)
from isoscape.errors import IsoscapeError, option
from isoscape.tables import TableSource

LikelihoodName: TypeAlias = Literal["forest", "normal"]
Correlation: TypeAlias = float | Mapping[tuple[str, str], float] | Literal["maps"]


@dataclass(frozen=True, eq=False)
class Assumptions:
    """What an assignment assumes, beyond the map of its first isotope.

    Parameters
    ----------
    isotopes
        Further isotopes, on any grids.
    correlation
        Of the isotopes' errors. "maps" takes that of their mean maps, as assignR does.
    prior
        How likely an origin is per unit of area, in any units.
    mask
        Polygons, or a raster that is above zero where an origin is possible.
    polygons
        Named places whose probabilities are wanted.
    polygon_name
        The column that names them.
    likelihood
        By default "forest" for a build, and "normal" for a mean and an SD.
    area_weights
        Without them every cell counts alike, as in assignR.
    distance_prior
        A prior that falls with distance from each find site, and has half within so many km.
    """

    isotopes: Sequence[Isotope] = ()
    correlation: Correlation = 0.0
    prior: "RasterLike | None" = None
    mask: "RasterLike | pd.DataFrame | None" = None
    polygons: TableSource | None = None
    polygon_name: str | None = None
    likelihood: LikelihoodName | None = None
    area_weights: bool = True
    distance_prior: float | None = None

    def __post_init__(self) -> None:
        if self.likelihood not in (None, "forest", "normal"):
            raise IsoscapeError(f"The likelihood is 'forest' or 'normal', not {self.likelihood!r}.")
        if isinstance(self.correlation, str) and self.correlation != "maps":
            raise IsoscapeError(f"A correlation is a number or 'maps', not {self.correlation!r}.")
        if self.distance_prior is not None and not 0.1 <= self.distance_prior <= 20_000:
            raise IsoscapeError(
                f"{option('distance_prior')} is 0.1 to 20,000 km, not {self.distance_prior:g}."
            )
