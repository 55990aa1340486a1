"""New sites that bring the land as near to a site as they can: k-means with some centres fixed.

Every point is a unit vector, so distances are chords of the globe. The aim is the least mean
square of the distance from the land to its nearest site, old or new.
"""

import heapq

import numpy as np
from scipy.spatial import KDTree

from isoscape import sphere

_TRIALS = 32
_MOST_ROUNDS = 50


def spread(land: np.ndarray, options: np.ndarray, sites: np.ndarray, count: int) -> np.ndarray:
    """The positions among `options` of `count` new sites. Each point of `land` counts alike."""
    gaps = _squares_to(sites, land)
    chosen, tree = _start(land, gaps, options, _squares_to(sites, options), count), KDTree(options)
    for _ in range(_MOST_ROUNDS):
        chords, owners = KDTree(options[chosen]).query(land)
        served = chords**2 < gaps
        sums = np.zeros((count, 3))
        np.add.at(sums, owners[served], land[served])
        lengths, moved = np.linalg.norm(sums, axis=1), False
        movers = np.flatnonzero(lengths)
        targets = tree.query(sums[movers] / lengths[movers, None])[1]
        for mover, target in zip(movers, targets, strict=True):
            if target not in chosen:
                chosen[mover], moved = target, True
        if not moved:
            break
    return chosen


def rank(land: np.ndarray, new: np.ndarray, sites: np.ndarray) -> tuple[list[int], list[float]]:
    """The new sites' order, each the most useful after those before it.

    Also the land's mean km to a site: before any of them, and then after each.
    """
    gaps = _squares_to(sites, land)
    order, means = [], [float(sphere.arc_km(np.sqrt(gaps)).mean())]
    waiting = [(-np.inf, index) for index in range(len(new))]
    while waiting:
        index = heapq.heappop(waiting)[1]
        after = np.minimum(gaps, _squares(land, new[index]))
        # A gain only shrinks as sites are added, so an old one that is smaller need not be redone.
        if waiting and (entry := (float((after - gaps).sum()), index)) > waiting[0]:
            heapq.heappush(waiting, entry)
            continue
        gaps = after
        order.append(index)
        means.append(float(sphere.arc_km(np.sqrt(gaps)).mean()))
    return order, means


def _start(
    land: np.ndarray, gaps: np.ndarray, options: np.ndarray, remoteness: np.ndarray, count: int
) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): each is the best of some remote options."""
    random, free, chosen = np.random.default_rng(0), np.ones(len(options), bool), []
    for _ in range(count):
        chances = (remoteness + 1e-18) * free
        size = min(_TRIALS, int(free.sum()))
        trials = random.choice(len(options), size, replace=False, p=chances / chances.sum())
        after = np.minimum(gaps, _squares(land, options[trials]))
        best = after.sum(axis=1).argmin()
        gaps, free[trials[best]] = after[best], False
        remoteness = np.minimum(remoteness, _squares(options, options[trials[best]]))
        chosen.append(trials[best])
    return np.array(chosen)


def _squares(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.maximum(2 - 2 * centres @ points.T, 0)


def _squares_to(sites: np.ndarray, points: np.ndarray) -> np.ndarray:
    return KDTree(sites).query(points)[0] ** 2
