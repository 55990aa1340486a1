"""The mapped land near a site, and what the map predicts for a new sample from it."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.locality.distributions import Mixture
from isoscape.assignment.measurements.specimens import Site
from isoscape.distribution.cells import CellDistribution
from isoscape.errors import IsoscapeError

LOCAL_KM, MOST_LOCAL_KM = 10.0, 1000
_NEAR_KM = 50
"""A site so near to the mapped cells was hardly put there by swapping its coordinates."""


class Neighbourhood:
    """The cells within `km` of a site, each with its share of their area."""

    def __init__(self, landscape: Landscape, site: Site, km: float) -> None:
        self.landscape, self.site, self.km = landscape, site, km
        self.cells = landscape.around(site, km)
        self._mixtures: dict[tuple[int, bool], Mixture] = {}
        self.area_km2, self.veiled_share, self.beyond_share = 0.0, math.nan, math.nan
        if not self.cells:
            return
        self.beyond_share = landscape.share_beyond_edge(site, km)
        parts = [(landscape.chunks[chunk], at) for chunk, at in self.cells]
        areas = np.hstack([cells.areas[at] for cells, at in parts])
        self.area_km2, self.shares = float(areas.sum()), areas / areas.sum()
        layers = ([layer.take(at) for layer in cells.layers] for cells, at in parts)
        self.layers = [CellDistribution.join(each) for each in zip(*layers, strict=True)]
        if veils := [cells.veiled[at] for cells, at in parts if cells.veiled is not None]:
            self.veiled_share = float(areas[np.hstack(veils)].sum() / self.area_km2)

    @property
    def mapped_share(self) -> float:
        """How much of the circle is mapped; NaN where cells are too coarse to tell."""
        return self.landscape.share_of_circle(self.area_km2, self.km)

    @cached_property
    def veiled(self) -> bool | None:
        """Whether the map extrapolates at the site or on most of this land, if that is known."""
        share = Neighbourhood(self.landscape, self.site, 0).veiled_share
        return None if math.isnan(share) else bool(share or self.veiled_share > 0.5)

    def mean(self) -> float:
        """The first isotope's mean, on the tissue's scale."""
        tissue, chunks = self.landscape.likelihood.tissues[0], self.landscape.chunks
        means = np.hstack([chunks[chunk].mapped_means[at] for chunk, at in self.cells])
        return float(tissue.intercept + tissue.slope * (self.shares @ means))

    def mixture(self, isotope: int, *, of_animals: bool = False) -> Mixture | None:
        """The cells' distributions, mixed by area; None off the map."""
        if not self.cells:
            return None
        # Each keeps its quantiles, which every update by a baseline asks for.
        if (key := (isotope, of_animals)) not in self._mixtures:
            likelihood, layer = self.landscape.likelihood, self.layers[isotope]
            layer = layer.for_animals(likelihood.quantities[isotope]) if of_animals else layer
            tissue = likelihood.tissues[isotope]
            self._mixtures[key] = Mixture(layer, self.shares, tissue, self.beyond_share)
        return self._mixtures[key]


def advice_off_the_map(landscape: Landscape | None, sites: Iterable[Site]) -> str:
    """What to do about sites that have no cell, as the end of a sentence."""
    if landscape:
        km = max((landscape.km_to_nearest(it, _NEAR_KM) for it in sites), default=math.inf)
        if km <= _NEAR_KM:
            return (
                f"a mapped {landscape.words.cell} lies within {math.ceil(km)} km, so check the "
                "site's place, or build a finer or wider map"
            )
    return "check that lon and lat are not swapped, or build a wider map"


def check_radius(km: float, given_as: str) -> None:
    """Stop unless a neighbourhood can have this radius."""
    if not 0 <= km <= MOST_LOCAL_KM:
        raise IsoscapeError(f"{given_as} is a radius of 0 to {MOST_LOCAL_KM} km, not {km:g}.")
