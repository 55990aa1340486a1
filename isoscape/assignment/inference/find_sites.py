"""Find sites: which places make one, whether a specimen is local, and which way it came."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from isoscape.assignment.inference.neighbourhood import SIGNIFICANCE, Neighbourhood
from isoscape.assignment.inference.posterior import Posterior
from isoscape.assignment.landscape.areas import geodesics, in_space
from isoscape.assignment.landscape.cells import Landscape, even_shares
from isoscape.assignment.measurements.specimens import Site, Specimen
from isoscape.tables import heading_key, stated_labels

LOCAL_KM = 10.0
CUT = "cut by the edge"
"""No verdict, since land within the radius but beyond the map could turn it."""
PERCENTS = (5, 10, 25, 50, 75, 90, 95)
MOST_EXACT = 50_000
"""On a map of more cells, journeys are measured from `DRAWS` evenly spread, equal shares."""
DRAWS = 2**14

_SHARES = np.array(PERCENTS) / 100
SPREAD = 0.1
"""Graves of one name are one site within this share of the local radius, and so share its range."""

_SITE_WORDS = (
    *("cemetery", "site", "findspot", "locality", "location", "place", "settlement"),
    *("nécropole", "cimetière", "fundort", "fundplatz", "yacimiento", "sito"),
)


@dataclass(frozen=True)
class Locality:
    """How a specimen compares with the cells around its find site."""

    verdict: str
    """Is "compatible", "not local", "off the map", `CUT` or, for a group, "no one origin"."""
    p: float = math.nan
    """The least p-value of the measurements there, each by itself and all together."""
    probability: float = math.nan
    ratio: float = math.nan
    """Their share of the probability over their share of the map."""
    excluded_by: str = ""
    """The isotopes that rule the site out."""
    isotope_p: Mapping[str, float] = field(default_factory=dict)
    pass_share: float = math.nan
    """The share of the whole map's people who would be compatible too."""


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
        self.landscape, self.site = landscape, site
        self.near = Neighbourhood(landscape, site, local_km)
        share = Neighbourhood(landscape, site, 0).veiled_share
        self.veiled = None if math.isnan(share) else bool(share or self.near.veiled_share > 0.5)
        """Whether the map extrapolates at the site or on most of its neighbourhood, if known."""

    @cached_property
    def _routes(self) -> "_Routes | None":
        if (landscape := self.landscape).count > MOST_EXACT:
            return None
        lon, lat = np.hstack([landscape.lonlat(it, slice(None)) for it in landscape.chunks])
        return _Routes(lon, lat, self.site)

    def locality(self, posterior: Posterior) -> Locality:
        """Test the measurements against the 95% range of a new sample from within `local_km`.

        Parameters
        ----------
        posterior
            The posterior of something found at this site.
        """
        if not (near := self.near).cells:
            return Locality("off the map")
        if posterior.likeness.p < SIGNIFICANCE:
            return Locality("no one origin")
        test = near.test(posterior.pooled, posterior.count)
        if not test.is_sure:
            return Locality(CUT)
        share = math.exp(posterior.log_probability(near.cells))
        weight = sum(self.landscape.chunks[chunk].weights[at].sum() for chunk, at in near.cells)
        return Locality(
            "not local" if test.excluded_by else "compatible",
            test.p,
            share,
            float(share * self.landscape.weight / weight),
            test.excluded_by,
            test.isotope_p,
            near.pass_share(tuple(test.isotope_p)),
        )

    def journey(self, posterior: Posterior) -> Journey:
        """The distance and bearing from the origin to the site, on the WGS84 ellipsoid.

        Parameters
        ----------
        posterior
            The posterior of something found at this site.
        """
        if self._routes:
            return self._routes.summarise(np.hstack([p for _, p in posterior.probabilities()]))
        lon, lat, weights = _draws(posterior)
        return _Routes(lon, lat, self.site).summarise(weights)


class _Routes:
    def __init__(self, lon: np.ndarray, lat: np.ndarray, site: Site) -> None:
        self.km, bearings = geodesics(lon, lat, site)
        self.headings = np.array([np.sin(np.radians(bearings)), np.cos(np.radians(bearings))])
        self.by_km, self.by_bearing = self.km.argsort(), bearings.argsort()
        self.sorted_bearings = bearings[self.by_bearing]

    def summarise(self, weights: np.ndarray) -> Journey:
        east, north = self.headings @ weights
        bearing = math.degrees(math.atan2(east, north)) % 360
        start = int(np.searchsorted(self.sorted_bearings, (bearing + 180) % 360))
        turns = _quantile_positions(np.roll(weights[self.by_bearing], -start)) + start
        return Journey(
            float(self.km @ weights),
            tuple(self.km[self.by_km[_quantile_positions(weights[self.by_km])]].tolist()),
            bearing,
            math.hypot(east, north),
            tuple(self.sorted_bearings.take(turns, mode="wrap").tolist()),
        )


def _quantile_positions(weights: np.ndarray) -> np.ndarray:
    return np.searchsorted(weights.cumsum()[:-1], _SHARES)


def _draws(posterior: Posterior) -> np.ndarray:
    """Longitudes, latitudes and weights of a draw from each of `DRAWS` equal shares."""
    marks, before, draws = even_shares(DRAWS), 0.0, []
    for cells, probabilities in posterior.probabilities():
        totals = probabilities.cumsum()
        first, end = np.searchsorted(marks, [before, before + totals[-1]])
        drawn = np.searchsorted(totals[:-1], marks[first:end] - before)
        positions, counts = np.unique(drawn, return_counts=True)
        draws.append([*posterior.landscape.lonlat(cells, positions), counts / DRAWS])
        before += totals[-1]
    return np.concatenate(draws, axis=1)


def name_sites(specimens: Sequence[Specimen], own: pd.DataFrame, km: float) -> dict[Site, str]:
    """Each place's site, by a name that no other site has. `own` has a row for each specimen."""
    rows: dict[Site, list[int]] = {}
    for position, specimen in enumerate(specimens):
        if specimen.site:
            rows.setdefault(specimen.site, []).append(position)
    columns, namesakes = _naming_columns(own), defaultdict[str, list[Site]](list)
    for place, positions in rows.items():
        given = (set(cells[positions]) - {""} for cells in columns)
        name = next((str(it.pop()) for it in given if len(it) == 1), coordinates(place))
        namesakes[name].append(place)
    return {
        place: name if number == 1 else f"{name} ({number})"
        for name, places in namesakes.items()
        for place, number in zip(places, _clusters(places, SPREAD * km), strict=True)
    }


def _clusters(places: list[Site], km: float) -> np.ndarray:
    """Number places from 1. The first of each number gathers all within `km` that have none."""
    if len(places) == 1:
        return np.ones(1, int)
    tree, numbers = KDTree(in_space(*np.transpose(places)).T), np.zeros(len(places), int)
    counter = itertools.count(1)
    for position, point in enumerate(tree.data):
        if not numbers[position]:
            near = np.array(tree.query_ball_point(point, km))
            numbers[near[numbers[near] == 0]] = next(counter)
    return numbers


def coordinates(site: Site) -> str:
    """The name of a place that has no other."""
    lon, lat = site
    return f"{abs(lat):.3f}°{'S' if lat < 0 else 'N'}, {abs(lon):.3f}°{'W' if lon < 0 else 'E'}"


def _naming_columns(own: pd.DataFrame) -> list[np.ndarray]:
    return [
        stated_labels(cells).to_numpy()
        for word in _SITE_WORDS
        for heading, cells in own.items()
        if heading_key(str(heading)).removesuffix("name").endswith(word)
    ]
