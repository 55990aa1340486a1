"""A find site on a posterior: how much of the origin lies near it, and which way the rest lies."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from isoscape.assignment.inference.posterior import Posterior
from isoscape.assignment.landscape.areas import geodesics
from isoscape.assignment.landscape.cells import SAMPLED, Landscape
from isoscape.assignment.locality.distributions import SIGNIFICANCE
from isoscape.assignment.locality.neighbourhood import LOCAL_KM, Neighbourhood
from isoscape.assignment.locality.rule import DECIDED, LocalRule
from isoscape.assignment.measurements.specimens import Site

NO_ONE_ORIGIN = "no one origin"
PERCENTS = (5, 10, 25, 50, 75, 90, 95)
MOST_EXACT = 50_000
"""On a map of more cells, journeys are measured from `DRAWS` evenly spread, equal shares."""
DRAWS = SAMPLED

_SHARES = np.array(PERCENTS) / 100


@dataclass(frozen=True)
class Locality:
    """How a specimen compares with the cells around its find site."""

    verdict: str
    """Is "compatible", "not local", "off the map", "cut by the edge" or "no one origin"."""
    p: float = math.nan
    """How often a local is as far out, on the worst of the isotopes."""
    probability: float = math.nan
    ratio: float = math.nan
    """Their share of the probability over their share of the map."""
    excluded_by: str = ""
    """The isotopes that rule the site out."""
    isotope_p: Mapping[str, float] = field(default_factory=dict)
    pass_share: float = math.nan
    """The share of the specimens from all over the map that would be compatible too."""


@dataclass(frozen=True)
class Journey:
    """Geodesics from the possible origins to the find site. Quantiles are at `PERCENTS`."""

    km: float
    km_quantiles: tuple[float, ...]
    bearing: float
    """The circular mean of the direction of setting out, in degrees clockwise from north."""
    concentration: float
    """1 if all origins lie one way, and 0 if they lie all around and `bearing` means nothing."""
    bearing_quantiles: tuple[float, ...]
    """Clockwise from the direction opposite to `bearing`."""


class FindSite:
    """A place on a landscape. Its geometry is worked out once, for all that was found there.

    Parameters
    ----------
    landscape
        What `open_landscape` gives.
    site
        Longitude and latitude, in degrees.
    local_km
        How near the site counts as local.
    """

    def __init__(self, landscape: Landscape, site: Site, local_km: float = LOCAL_KM) -> None:
        self.landscape, self.site, self._km = landscape, site, local_km

    @cached_property
    def near(self) -> Neighbourhood:
        """The mapped land that counts as local."""
        return Neighbourhood(self.landscape, self.site, self._km)

    @property
    def veiled(self) -> bool | None:
        """Whether the map extrapolates at the site or on most of its neighbourhood, if known."""
        return self.near.veiled

    @cached_property
    def _rule(self) -> LocalRule:
        return LocalRule.of_map(self.near)

    @cached_property
    def _routes(self) -> "_Routes | None":
        if (landscape := self.landscape).count > MOST_EXACT:
            return None
        lon, lat = landscape.centres((it, slice(None)) for it in landscape.chunks)
        return _Routes(lon, lat, self.site)

    def locality(self, posterior: Posterior) -> Locality:
        """Test the measurements against the 95% range of a new sample from within `local_km`.

        Parameters
        ----------
        posterior
            The posterior of something found at this site.
        """
        if self.near.cells and posterior.likeness.p < SIGNIFICANCE:
            return Locality(NO_ONE_ORIGIN)
        test = self._rule.test(posterior.pooled, posterior.count)
        if test.verdict not in DECIDED:
            return Locality(test.verdict)
        passing = self._rule.pass_share(tuple(test.isotope_p), self.landscape.sample)
        nearness = share_near(posterior, self.near)
        return Locality(test.verdict, test.p, *nearness, test.excluded_by, test.isotope_p, passing)

    def journey(self, posterior: Posterior) -> Journey:
        """The distance and bearing from the origin to the site, on the WGS84 ellipsoid.

        Parameters
        ----------
        posterior
            The posterior of something found at this site.
        """
        if self._routes:
            return self._routes.summarise(np.hstack([p for _, p in posterior.probabilities()]))
        lon, lat = self.landscape.centres(posterior.draws(DRAWS))
        return _Routes(lon, lat, self.site).summarise(np.full(len(lon), 1 / DRAWS))


def share_near(posterior: Posterior, near: Neighbourhood) -> tuple[float, float]:
    """The probability of some mapped land, and that over its share of the map."""
    share, landscape = math.exp(posterior.log_probability(near.cells)), near.landscape
    weight = sum(landscape.chunks[chunk].weights[at].sum() for chunk, at in near.cells)
    return share, float(share * landscape.weight / weight)


class _Routes:
    def __init__(self, lon: np.ndarray, lat: np.ndarray, site: Site) -> None:
        self.km, bearings = geodesics(lon, lat, site)
        turns = np.radians(bearings)
        self.amounts = np.array([np.sin(turns), np.cos(turns), self.km])
        self.by_km, self.by_bearing = self.km.argsort(), bearings.argsort()
        self.sorted_bearings = bearings[self.by_bearing]

    def summarise(self, weights: np.ndarray) -> Journey:
        # A matrix product would wake BLAS's threads, which then spin for longer than this takes.
        east, north, km = np.einsum("ij,j", self.amounts, weights)
        bearing = math.degrees(math.atan2(east, north)) % 360
        start = int(np.searchsorted(self.sorted_bearings, (bearing + 180) % 360))
        turns = _quantile_positions(np.roll(weights[self.by_bearing], -start)) + start
        return Journey(
            float(km),
            tuple(self.km[self.by_km[_quantile_positions(weights[self.by_km])]].tolist()),
            bearing,
            math.hypot(east, north),
            tuple(self.sorted_bearings.take(turns, mode="wrap").tolist()),
        )


def _quantile_positions(weights: np.ndarray) -> np.ndarray:
    return np.searchsorted(weights.cumsum()[:-1], _SHARES)
