"""New sites that bring the land as near to a site as they can: k-medoids with some centres fixed.

Every point is a unit vector, so distances are chords of the globe. A point's cost is the square
root of its distance to the nearest site, old or new, since a map's error grows ever more slowly
with that distance. The squares of k-means would spend sites on a few remote points.
"""

import heapq

import numpy as np
from scipy.spatial import KDTree

from isoscape import sphere

_PAIRS_A_PICK = 640_000
"""Options times points of land: 32 options for a whole map, and all of a short list."""
_NEIGHBOURS = 16
_MOST_ROUNDS = 25


def spread(land: np.ndarray, options: np.ndarray, sites: np.ndarray, count: int) -> np.ndarray:
    """The positions among `options` of `count` new sites. Each point of `land` counts alike."""
    gaps = _costs_to(sites, land)
    chosen, tree = _start(land, gaps, options, _costs_to(sites, options), count), KDTree(options)
    for _ in range(_MOST_ROUNDS):
        before = chosen.copy()
        chords, owners = KDTree(options[chosen]).query(land)
        owners[np.sqrt(chords) >= gaps] = count
        for mover in np.unique(owners[owners < count]):
            chosen[mover] = _moved(mover, chosen, land[owners == mover], tree)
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


def _moved(mover: int, chosen: np.ndarray, served: np.ndarray, options: KDTree) -> int:
    """Of the free options near a new site or the middle of its land, the best for that land."""
    middle = served.sum(axis=0)
    aims = options.data[chosen[mover]], middle / (np.linalg.norm(middle) or 1)
    near = options.query(aims, min(_NEIGHBOURS, options.n))[1]
    trials = np.append(chosen[mover], np.setdiff1d(near, chosen))
    return trials[_costs(served, options.data[trials]).sum(axis=1).argmin()]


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
    return np.sqrt(np.sqrt(np.maximum(2 - 2 * centres @ points.T, 0)))


def _costs_to(sites: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.sqrt(KDTree(sites).query(points)[0])
