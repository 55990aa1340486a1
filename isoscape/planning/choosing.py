"""From a build to new sites in rank order.

Every point is a unit vector, so distances are chords of the globe. A point's cost is the square
root of its distance to the nearest site, old or new, since a map's error grows ever more slowly
with that distance. The squares of k-means would spend sites on a few remote points.
"""

import heapq
from typing import NamedTuple

import numpy as np
import pandas as pd

from isoscape import sphere
from isoscape.builds.cells import values_at, values_near
from isoscape.builds.stored import StoredBuild
from isoscape.errors import IsoscapeError, option
from isoscape.isotopes import TABLE_DECIMALS
from isoscape.nearest import nearest_points
from isoscape.planning.land import POINTS, Area, land_points

_PAIRS_A_PICK = 640_000
"""Options times points of land: 32 options for a whole map, and all of a short list."""
_NEIGHBOURS = 16
_MOST_ROUNDS = 25


class Choice(NamedTuple):
    """`sites` keeps the index of the candidates. `km_before` is as `gap_km`, with no new site."""

    sites: pd.DataFrame
    km_before: float
    land: pd.DataFrame


def anywhere(built: StoredBuild, area: Area, count: int) -> Choice:
    """The best places on the mapped land of an area."""
    land, old = land_points(built, area), sphere.unit_vectors(built.sites)
    if land.empty:
        raise IsoscapeError(
            f"No mapped land lies in the polygons of {option('within')}; check their place and CRS."
        )
    options = land[~_cells(built, land).isin(_cells(built, built.sites))]
    _check_enough(len(options), count, "mapped cells without a site")
    picked = spread(sphere.unit_vectors(land), sphere.unit_vectors(options), old, count)
    return _ranked(built, land, _ashore(built, options, picked))


def among(built: StoredBuild, candidates: pd.DataFrame, count: int) -> Choice:
    """The best of some places, which also stand for the land: they show where the user cares."""
    land = candidates[["lon", "lat"]].sample(min(len(candidates), POINTS), random_state=0)
    options, old = sphere.unit_vectors(candidates), sphere.unit_vectors(built.sites)
    picked = spread(sphere.unit_vectors(land), options, old, count)
    return _ranked(built, land, candidates.iloc[picked])


def reasons_against(built: StoredBuild, candidates: pd.DataFrame, area: Area) -> pd.Series:
    """Why each candidate cannot be chosen; empty where it can."""
    reasons = {
        "not on or near mapped land": np.isnan(values_near(built, candidates)),
        "outside the polygons": ~area.holds(candidates),
        "at the place of an earlier candidate": candidates.duplicated(["lon", "lat"]),
    }
    return pd.Series(np.select(list(reasons.values()), list(reasons), ""), candidates.index)


def _check_enough(available: int, count: int, what: str) -> None:
    if available < count:
        raise IsoscapeError(
            f"{option('sites', count)} is more than the {available:,} {what}; ask for fewer, or "
            "give more places to choose from."
        )


def _cells(built: StoredBuild, places: pd.DataFrame) -> pd.MultiIndex:
    positions = built.grid.from_lonlat(places["lon"].to_numpy(), places["lat"].to_numpy())
    return pd.MultiIndex.from_arrays(list(np.floor(positions)))


def _ashore(built: StoredBuild, options: pd.DataFrame, picked: np.ndarray) -> pd.DataFrame:
    """Move each pick that only an overview took for land to the nearest option that is mapped."""
    vectors, free = sphere.unit_vectors(options), np.ones(len(options), bool)
    free[picked], aims, unsure = False, vectors[picked], np.arange(len(picked))
    while len(unsure := unsure[np.isnan(values_at(built, options.iloc[picked[unsure]]))]):
        _check_enough(len(picked) - len(unsure) + free.sum(), len(picked), "mapped places found")
        for wet in unsure:
            picked[wet] = np.where(free, vectors @ aims[wet], -np.inf).argmax()
            free[picked[wet]] = False
    return options.iloc[picked]


def _ranked(built: StoredBuild, land: pd.DataFrame, new: pd.DataFrame) -> Choice:
    old = sphere.unit_vectors(built.sites)
    order, means = rank(sphere.unit_vectors(land), sphere.unit_vectors(new), old)
    new, decimals = new.iloc[order], (built.quantity.decimals or TABLE_DECIMALS) + 1
    table = pd.DataFrame({"rank": np.arange(len(new)) + 1}, new.index).join(new[["lon", "lat"]])
    table = table.join(new.drop(columns=["lon", "lat"])).assign(
        mean=values_near(built, new).astype(float).round(decimals),
        width95=values_near(built, new, "width95").astype(float).round(decimals),
        nearest_site_km=sphere.arc_km(_costs_to(old, sphere.unit_vectors(new)) ** 2).round(2),
        gap_km=np.round(means[1:], 2),
    )
    return Choice(table, means[0], land)


def spread(land: np.ndarray, options: np.ndarray, sites: np.ndarray, count: int) -> np.ndarray:
    """The positions among `options` of `count` new sites. Each point of `land` counts alike."""
    gaps = _costs_to(sites, land)
    chosen = _start(land, gaps, options, _costs_to(sites, options), count)
    for _ in range(_MOST_ROUNDS):
        before = chosen.copy()
        owners, chords = nearest_points(land, options[chosen], np.inf)
        owners[np.sqrt(chords) >= gaps] = count
        served = {mover: land[owners == mover] for mover in np.unique(owners[owners < count])}
        aims = np.reshape([(options[chosen[it]], _middle(served[it])) for it in served], (-1, 3))
        near = sphere.nearest_few(aims, options, few := min(_NEIGHBOURS, len(options)))
        for mover, around in zip(served, near.reshape(-1, 2 * few), strict=True):
            # Of the free options near a new site or the middle of its land, the best for that land.
            trials = np.append(chosen[mover], np.setdiff1d(around, chosen))
            chosen[mover] = trials[_costs(served[mover], options[trials]).sum(axis=1).argmin()]
        if np.array_equal(chosen, before):
            break
    return chosen


def rank(land: np.ndarray, new: np.ndarray, sites: np.ndarray) -> tuple[list[int], list[float]]:
    """The new sites' order, each the most useful after those before it.

    Also the land's mean km to a site: before any of them, and then after each.
    """
    gaps = _costs_to(sites, land)
    order, means = [], [float(sphere.arc_km(gaps**2).mean())]
    waiting = [(-np.inf, index) for index in range(len(new))]
    while waiting:
        index = heapq.heappop(waiting)[1]
        after = np.minimum(gaps, _costs(land, new[index]))
        # A gain only shrinks as sites are added, so an old one that is smaller need not be redone.
        if waiting and (entry := (float((after - gaps).sum()), index)) > waiting[0]:
            heapq.heappush(waiting, entry)
            continue
        gaps = after
        order.append(index)
        means.append(float(sphere.arc_km(gaps**2).mean()))
    return order, means


def _middle(points: np.ndarray) -> np.ndarray:
    total = points.sum(axis=0)
    return total / (np.linalg.norm(total) or 1)


def _start(
    land: np.ndarray, gaps: np.ndarray, options: np.ndarray, remoteness: np.ndarray, count: int
) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): each is the best of some remote options."""
    random, free, chosen = np.random.default_rng(0), np.ones(len(options), bool), []
    for _ in range(count):
        chances = (remoteness + 1e-18) * free
        size = min(_PAIRS_A_PICK // len(land), int(free.sum()))
        trials = random.choice(len(options), size, replace=False, p=chances / chances.sum())
        after = np.minimum(gaps, _costs(land, options[trials]))
        best = after.sum(axis=1).argmin()
        gaps, free[trials[best]] = after[best], False
        remoteness = np.minimum(remoteness, _costs(options, options[trials[best]]))
        chosen.append(trials[best])
    return np.array(chosen)


def _costs(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    squares = -2 * centres @ points.T
    squares += 2
    return np.sqrt(np.sqrt(np.maximum(squares, 0, out=squares), out=squares), out=squares)


def _costs_to(sites: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.sqrt(nearest_points(points, sites, np.inf)[1])
