"""What is asked about each specimen, and the answers as rows of tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from isoscape.assignment.inference import validation
from isoscape.assignment.inference.find_sites import (
    NO_ONE_ORIGIN,
    PERCENTS,
    FindSite,
    Journey,
    share_near,
)
from isoscape.assignment.inference.posterior import By, Posterior, Region, check_level
from isoscape.assignment.landscape.cells import SLIVER, CellSubset, Landscape
from isoscape.assignment.landscape.rivers import RiverLandscape
from isoscape.assignment.locality.distributions import SIGNIFICANCE
from isoscape.assignment.locality.finds import Finds
from isoscape.assignment.locality.judge import OTHER_RULES, Judge, Row
from isoscape.assignment.locality.judgement import Stay, measurements
from isoscape.assignment.locality.neighbourhood import LOCAL_KM, Neighbourhood, check_radius
from isoscape.assignment.locality.rule import DECIDED, OFF_THE_MAP
from isoscape.assignment.measurements.specimens import Specimen
from isoscape.errors import IsoscapeError, option
from isoscape.runtime.parallel import count_cores, parallel_map

DIFFUSE = 0.02
"""A region over this share of the map has no best cell or distance worth reporting."""
MOST_PAIRED = 10
"""Of more polygons than this, only the most probable is compared with the others."""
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
    independent
        Multiply the likelihoods for a joint origin, as assignR does. That map is too sharp.
    """

    probability: float = 0.9
    area: float = 0.1
    local_km: float = LOCAL_KM
    joint: bool = False
    union: bool = False
    known_origin: bool = False
    independent: bool = False

    def __post_init__(self) -> None:
        check_level(self.probability, "probability")
        check_level(self.area, "area")
        check_radius(self.local_km, option("local_km", python="local_km"))
        if self.independent and not self.joint:
            raise IsoscapeError(f"{option('independent', True)} needs {option('joint', True)}.")


@dataclass(frozen=True, eq=False)
class Summary:
    """One posterior's rows for the summary, the polygons, their odds and the validation."""

    summary: Row
    regions: dict[By, Region]
    polygons: list[Row]
    odds: list[Row]
    check: Row | None


class Summariser:
    """Answers the questions for any posterior over one landscape. `verdicts` are the `judge`'s."""

    def __init__(self, landscape: Landscape, questions: Questions, judge: Judge) -> None:
        self._questions, self._judge = questions, judge
        self._find_site = lru_cache(16)(partial(FindSite, landscape))

    def specimen(self, posterior: Posterior, verdicts: Row, *, trained_on: bool = False) -> Summary:
        """The answers about a single specimen, which validates no map that was `trained_on` it."""
        (specimen,) = posterior.specimens
        measured = measurements(specimen, posterior.landscape.likelihood.names)
        named, check = {"id": specimen.id, "row": specimen.row}, None
        if self._questions.known_origin:
            check = validation.set_aside(specimen) if trained_on else validation.check(posterior)
        return self._answer(posterior, named, measured, verdicts, check)

    def stay(self, posterior: Posterior, stay: Stay) -> Summary:
        """The answers about where an individual was while some of its samples formed."""
        about = {"samples": len(stay.members), **stay.mean.values}
        return self._answer(posterior, {"id": stay.mean.id}, about, stay.verdicts)

    def group(
        self, posterior: Posterior, name: str, names: Sequence[str], verdicts: Row
    ) -> Summary:
        """The answers about the origin that several specimens, of these `names`, would share."""
        alike = posterior.likeness
        odd = [it for it, p in zip(names, alike.member_p, strict=True) if p < SIGNIFICANCE]
        about: Row = {"specimens": len(names), **posterior.pooled.values}
        about |= {"share_origin": not odd, "share_p": alike.p, "stand_out": "; ".join(odd)}
        if odd and verdicts and verdicts["local"] != OFF_THE_MAP:
            void = (it for it in verdicts if it.endswith(("local_p", "pass_share", *OTHER_RULES)))
            verdicts = verdicts | dict.fromkeys(void, math.nan)
            verdicts |= {"local": NO_ONE_ORIGIN, "excluded_by": ""}
        return self._answer(posterior, {"id": name}, about, verdicts)

    def _answer(
        self, posterior: Posterior, named: Row, about: Row, verdicts: Row, check: Row | None = None
    ) -> Summary:
        regions: dict[By, Region] = {
            "probability": posterior.region(self._questions.probability, "probability"),
            "area": posterior.region(self._questions.area, "area"),
        }
        summary = named | about | _overview(posterior, regions) | verdicts
        if "lon" in verdicts:
            site = verdicts["lon"], verdicts["lat"]
            near, way = self._judge.near(site), self._find_site(site).journey(posterior)
            summary |= _about_site(posterior, near, way, regions["probability"], verdicts["local"])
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
    questions = questions or Questions()
    judge = Judge(Finds.of(specimens, questions.local_km), landscape, whole_map=True)
    summariser = Summariser(landscape, questions, judge)

    def row(specimen: Specimen) -> Row:
        return summariser.specimen(Posterior(landscape, specimen), judge.row(specimen)).summary

    rows = parallel_map(row, specimens, count_threads(workers))
    return landscape.in_own_units(pd.DataFrame(rows))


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
        **_best_reach(posterior),
        "region_probability": regions["probability"].probability,
        "region_km2": regions["probability"].area_km2,
        "region_map_share": regions["probability"].map_share,
        "area_region_probability": regions["area"].probability,
        "area_region_km2": regions["area"].area_km2,
        "diffuse": regions["probability"].map_share > DIFFUSE,
        "veiled_probability": posterior.veiled_probability(),
    }


def _best_reach(posterior: Posterior) -> Row:
    if not isinstance(landscape := posterior.landscape, RiverLandscape):
        return {}
    logs = posterior.log_densities_at([CellSubset(0, np.arange(landscape.count))])
    best = landscape.river.table.filter(["reach", "name"]).iloc[landscape.rows[logs.argmax()]]
    return dict(best.add_prefix("best_"))


def _about_site(
    posterior: Posterior, near: Neighbourhood | None, way: Journey, region: Region, verdict: str
) -> Row:
    share = ratio = inside = math.nan
    if near and near.cells:
        inside = round(
            float(near.shares @ (posterior.log_densities_at(near.cells) >= region.cut)), 4
        )
        if verdict in DECIDED:
            share, ratio = share_near(posterior, near)
    return {
        "local_probability": share,
        "local_ratio": ratio,
        "local_in_region": inside,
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
    fitting = posterior.polygon_fit_km2
    # In a large polygon some cell fits almost anything, so a sliver of it is not enough.
    fits = dict(
        zip(names, fitting > np.minimum(SLIVER * areas, posterior.fit_km2 / 10), strict=True)
    )
    shares = [
        {"polygon": name, "probability": probability, "area_km2": km2}
        | {"fits": fits[name], "fit_km2": fit_km2}
        for name, probability, km2, fit_km2 in zip(names, np.exp(logs), areas, fitting, strict=True)
        if km2
    ]
    pairs = odds(names, logs, areas)
    return shares, [row | {"fits": fits[row["first"]] or fits[row["second"]]} for row in pairs]


def odds(names: Sequence[str], logs: np.ndarray, areas: np.ndarray) -> list[dict[str, Any]]:
    """Pairs of polygons compared, from the logs of their probabilities.

    `odds_ratio` is assignR's [P1 / (1 - P1)] / [P2 / (1 - P2)]. `density_ratio` is the ratio of
    the probabilities per km², which does not favour the larger polygon.
    """
    mapped = np.flatnonzero(areas).tolist()
    if len(mapped) <= MOST_PAIRED:
        pairs = list(combinations(mapped, 2))
    else:
        best = mapped[logs[mapped].argmax()]
        pairs = [(best, other) for other in mapped if other != best]
    with np.errstate(all="ignore"):
        logits = logs - np.log(-np.expm1(logs))
        return [
            {
                "first": names[first],
                "second": names[second],
                "odds_ratio": np.exp(logits[first] - logits[second]),
                "probability_ratio": np.exp(logs[first] - logs[second]),
                "density_ratio": np.exp(logs[first] - logs[second]) * areas[second] / areas[first],
            }
            for first, second in pairs
        ]
