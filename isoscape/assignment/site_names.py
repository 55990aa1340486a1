"""What find sites are called, and which places make one site."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from isoscape.assignment.areas import WGS84
from isoscape.assignment.specimens import Site, Specimen
from isoscape.tables import heading_key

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
    columns, names = _naming_columns(own), {}
    latest: dict[str, Site] = {}
    counts: Counter[str] = Counter()
    for place, positions in rows.items():
        given = (set(cells[positions]) - {""} for cells in columns)
        name = next((str(it.pop()) for it in given if len(it) == 1), coordinates(place))
        if name not in latest or WGS84.inv(*latest[name], *place)[2] > 1000 * SPREAD * km:
            latest[name] = place
            counts[name] += 1
        names[place] = name if counts[name] == 1 else f"{name} ({counts[name]})"
    return names


def coordinates(site: Site) -> str:
    """The name of a place that has no other."""
    lon, lat = site
    return f"{abs(lat):.3f}°{'S' if lat < 0 else 'N'}, {abs(lon):.3f}°{'W' if lon < 0 else 'E'}"


def _naming_columns(own: pd.DataFrame) -> list[np.ndarray]:
    return [
        cells.to_numpy()
        for word in _SITE_WORDS
        for heading, cells in own.items()
        if heading_key(str(heading)).removesuffix("name").endswith(word)
    ]
