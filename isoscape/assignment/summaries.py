"""What is asked about each specimen, and the answers as rows of tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from isoscape.assignment import validation
from isoscape.assignment.landscape import Landscape
from isoscape.assignment.polygons import odds
from isoscape.assignment.posterior import SIGNIFICANCE, By, Posterior, Region, check_level
from isoscape.assignment.specimens import Specimen
from isoscape.assignment.travel import LOCAL_KM, PERCENTS, FindSite
from isoscape.errors import IsoscapeError
from isoscape.runtime.parallel import count_cores, parallel_map

Row: TypeAlias = dict[str, Any]

MOST_LOCAL_KM = 1000
MOST_THREADS = 8
"""Each holds a posterior, so more would make memory grow with the machine."""


@dataclass(frozen=True)
class Questions:
    """What to work out from the posteriors.

    Parameters
    ----------
    probability
        The share of the probability that the first region holds.
    area
        The share of the mapped area that the second region holds.
    local_km
        How near the find site counts as local.
    joint
        Map the one origin that each group's specimens would share.
    union
        Map the probability that any of a group's specimens comes from a cell.
    known_origin
        Take the sites as the true origins, and report how often the regions hold them.
    """

    probability: float = 0.9
    area: float = 0.1
    local_km: float = LOCAL_KM
    joint: bool = False
    union: bool = False
    known_origin: bool = False

    def __post_init__(self) -> None:
        check_level(self.probability, "probability")
        check_level(self.area, "area")
        if not 0 <= self.local_km <= MOST_LOCAL_KM:
            raise IsoscapeError(f"Local is within 0 to {MOST_LOCAL_KM} km, not {self.local_km:g}.")


@dataclass(frozen=True, eq=False)
class Summary:
    """One posterior's rows for the summary, the polygons, their odds and the validation."""

    summary: Row
    regions: dict[By, Region]
    polygons: list[Row]
    odds: list[Row]
    check: Row | None


class Summariser:
    """Answers the questions for any posterior over one landscape."""

    def __init__(self, landscape: Landscape, questions: Questions) -> None:
        self._questions = questions
        self._find_site = lru_cache(16)(partial(FindSite, landscape, local_km=questions.local_km))

    def specimen(self, posterior: Posterior) -> Summary:
        """The answers about a single specimen."""
        (specimen,) = posterior.specimens
        measured = {}
        for position, name in enumerate(posterior.landscape.likelihood.names):
            measured[name] = specimen.values.get(name, math.nan)
            measured[f"{name}_sd" if position else "sd"] = specimen.sds.get(name, math.nan)
        check = validation.check(posterior) if self._questions.known_origin else None
        return self._answer(posterior, {"id": specimen.id, "row": specimen.row}, measured, check)

    def group(self, posterior: Posterior, name: str) -> Summary:
        """The answers about the origin that several specimens would share."""
        return self._answer(posterior, {"id": name}, {"specimens": len(posterior.specimens)}, None)

    def _answer(self, posterior: Posterior, named: Row, about: Row, check: Row | None) -> Summary:
        regions: dict[By, Region] = {
            "probability": posterior.region(self._questions.probability, "probability"),
            "area": posterior.region(self._questions.area, "area"),
        }
        summary = named | about | _overview(posterior, regions)
        sites = {specimen.site for specimen in posterior.specimens}
        if len(sites) == 1 and (site := sites.pop()):
            summary |= _about_site(posterior, self._find_site(site))
        shares, pairs = _about_polygons(posterior)
        return Summary(
            summary, regions, [named | row for row in shares], [named | row for row in pairs], check
        )


def summarise(
    landscape: Landscape,
    specimens: Sequence[Specimen],
    questions: Questions | None = None,
    workers: int | None = None,
) -> pd.DataFrame:
    """The table of `summary.csv`, without writing anything.

    Parameters
    ----------
    landscape
        What `open_landscape` gives.
    specimens
        The specimens, such as ``read_specimens(table).used``.
    questions
        What to work out; by default ``Questions()``.
    workers
        How many cores to use; by default all. The result does not depend on it.

    Returns
    -------
    pandas.DataFrame
        A row per specimen.

    Examples
    --------
    >>> landscape = assignment.open_landscape("demo")
    >>> teeth = assignment.read_specimens("teeth.csv").used
    >>> len(assignment.summarise(landscape, teeth))
    3
    """
    summariser = Summariser(landscape, questions or Questions())

    def row(specimen: Specimen) -> Row:
        return summariser.specimen(Posterior(landscape, specimen)).summary

    return pd.DataFrame(parallel_map(row, specimens, count_threads(workers)))


def count_threads(workers: int | None) -> int:
    """How many posteriors to work on at once."""
    return min(count_cores(workers), MOST_THREADS)


def _overview(posterior: Posterior, regions: dict[By, Region]) -> Row:
    lon, lat = posterior.mode()
    return {
        "fits": posterior.fit_p >= SIGNIFICANCE,
        "fit_p": posterior.fit_p,
        "fit_km2": posterior.fit_km2,
        "best_lon": round(lon, 6),
        "best_lat": round(lat, 6),
        "region_probability": regions["probability"].probability,
        "region_km2": regions["probability"].area_km2,
        "region_map_share": regions["probability"].map_share,
        "area_region_probability": regions["area"].probability,
        "area_region_km2": regions["area"].area_km2,
    }


def _about_site(posterior: Posterior, found: FindSite) -> Row:
    local, way = found.locality(posterior), found.journey(posterior)
    return {
        "lon": found.site[0],
        "lat": found.site[1],
        "local": local.verdict,
        "local_p": local.p,
        "local_probability": local.probability,
        "local_ratio": local.ratio,
        "distance_km": way.km,
        **{f"distance_q{at}": km for at, km in zip(PERCENTS, way.km_quantiles, strict=True)},
        "bearing": way.bearing,
        "bearing_concentration": way.concentration,
        **{f"bearing_q{at}": it for at, it in zip(PERCENTS, way.bearing_quantiles, strict=True)},
    }


def _about_polygons(posterior: Posterior) -> tuple[list[Row], list[Row]]:
    names, areas = posterior.landscape.polygons, posterior.landscape.polygon_km2
    if not names:
        return [], []
    logs = posterior.polygon_log_probabilities()
    fits = {"fits": posterior.fit_p >= SIGNIFICANCE}
    shares = [
        {"polygon": name, "probability": probability, "area_km2": km2} | fits
        for name, probability, km2 in zip(names, np.exp(logs), areas, strict=True)
        if km2
    ]
    return shares, [row | fits for row in odds(names, logs, areas)]
