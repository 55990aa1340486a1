"""Which rows of a table are one site, by their places and by the names that the table gives."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from isoscape.assignment.landscape.areas import in_space
from isoscape.assignment.measurements.specimens import Site
from isoscape.tables import heading_key, stated_labels

SPREAD = 0.1
"""Graves of one name, or of none, are one site within this share of the local radius."""
UNNAMED = "unnamed site"

_SITE_WORDS = (
    *("cemetery", "site", "findspot", "locality", "location", "place", "settlement"),
    *("burialground", "graveyard", "necropolis", "gräberfeld"),
    *("nécropole", "cimetière", "fundort", "fundplatz", "yacimiento", "sito"),
)
_OTHER_WORDS = ("composite", "birthplace", "samplelocation", "toothlocation", "drilllocation")


class NamedSite(NamedTuple):
    """A name that no other site has, what the table calls it if anything, and its first place."""

    name: str
    label: str
    place: Site | None


def site_columns(cells: pd.DataFrame) -> list[str]:
    """The columns that name sites, the likeliest first."""
    keys = {it: heading_key(str(it)).removesuffix("name") for it in cells}
    return [
        heading
        for word in _SITE_WORDS
        for heading, key in keys.items()
        if key.endswith(word) and not key.endswith(_OTHER_WORDS)
    ]


def in_turn(place: Site | None) -> tuple[float, ...]:
    """An order in which neighbours follow each other, so that a map's chunks stay at hand."""
    return (place[1] // 5, *place) if place else ()


def name_sites(places: Sequence[Site | None], names: pd.DataFrame, km: float) -> list[NamedSite]:
    """Each row's site. A place takes the first column of `names` on which its rows agree."""
    columns = [stated_labels(cells).to_numpy() for _, cells in names.items()]
    rows = defaultdict[Site, list[int]](list)
    for position, place in enumerate(places):
        if place:
            rows[place].append(position)
    namesakes, sites = defaultdict[str, list[Site]](list), dict[Site, NamedSite]()
    for place, positions in rows.items():
        given = (set(cells[positions]) - {""} for cells in columns)
        namesakes[next((str(it.pop()) for it in given if len(it) == 1), "")].append(place)
    for label, alike in namesakes.items():
        firsts: dict[int, Site] = {}
        for place, number in zip(alike, _clusters(alike, SPREAD * km), strict=True):
            first = firsts.setdefault(number, place)
            name = label + f" ({number})" * bool(number > 1) if label else coordinates(first)
            sites[place] = NamedSite(name, label, first)
    unplaced = [*map(_by_label(sites), columns[0] if columns else [""] * len(places))]
    return [sites[it] if it else other for it, other in zip(places, unplaced, strict=True)]


def _by_label(placed: dict[Site, NamedSite]) -> Callable[[str], NamedSite]:
    """A row with no place joins the site that has its name."""
    named = {it.name: it for it in placed.values()}
    return lambda label: named.get(label) or NamedSite(label or UNNAMED, label, None)


def _clusters(places: list[Site], km: float) -> np.ndarray:
    """Number places from 1. The first of each number gathers all within `km` that have none."""
    if len(places) == 1:
        return np.ones(1, int)
    tree = scipy.spatial.KDTree(in_space(*np.transpose(places)).T)
    numbers = np.zeros(len(places), int)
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
