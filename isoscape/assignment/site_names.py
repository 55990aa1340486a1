"""What find sites are called, and which places make one site."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from isoscape.assignment.areas import in_space
from isoscape.assignment.specimens import Site, Specimen
from isoscape.tables import heading_key, stated_labels

SPREAD = 0.1
"""Graves of one name are one site within this share of the local radius, and so share its range."""

_SITE_WORDS = (
    *("cemetery", "site", "findspot", "locality", "location", "place", "settlement"),
    *("nécropole", "cimetière", "fundort", "fundplatz", "yacimiento", "sito"),
)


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
