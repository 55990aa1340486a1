"""From a build to new sites in rank order."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from isoscape import sphere
from isoscape.errors import IsoscapeError, option
from isoscape.planning.built import Built
from isoscape.planning.land import POINTS, Area, land_points
from isoscape.planning.spreading import rank, spread


class Choice(NamedTuple):
    """`sites` keeps the index of the candidates. `km_before` is as `gap_km`, with no new site."""

    sites: pd.DataFrame
    km_before: float
    land: pd.DataFrame


def anywhere(built: Built, area: Area, count: int) -> Choice:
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


def among(built: Built, candidates: pd.DataFrame, count: int) -> Choice:
    """The best of some places, which also stand for the land: they show where the user cares."""
    land = candidates[["lon", "lat"]].sample(min(len(candidates), POINTS), random_state=0)
    options, old = sphere.unit_vectors(candidates), sphere.unit_vectors(built.sites)
    picked = spread(sphere.unit_vectors(land), options, old, count)
    return _ranked(built, land, candidates.iloc[picked])


def reasons_against(built: Built, candidates: pd.DataFrame, area: Area) -> pd.Series:
    """Why each candidate cannot be chosen; empty where it can."""
    reasons = {
        "not on or near mapped land": np.isnan(built.near(candidates)),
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


def _cells(built: Built, places: pd.DataFrame) -> pd.MultiIndex:
    positions = built.grid.from_lonlat(places["lon"].to_numpy(), places["lat"].to_numpy())
    return pd.MultiIndex.from_arrays(list(np.floor(positions)))


def _ashore(built: Built, options: pd.DataFrame, picked: np.ndarray) -> pd.DataFrame:
    """Move each pick that only an overview took for land to the nearest option that is mapped."""
    vectors, free = sphere.unit_vectors(options), np.ones(len(options), bool)
    free[picked], aims, unsure = False, vectors[picked], np.arange(len(picked))
    while len(unsure := unsure[np.isnan(built.at(options.iloc[picked[unsure]]))]):
        _check_enough(len(picked) - len(unsure) + free.sum(), len(picked), "mapped places found")
        for wet in unsure:
            picked[wet] = np.where(free, vectors @ aims[wet], -np.inf).argmax()
            free[picked[wet]] = False
    return options.iloc[picked]


def _ranked(built: Built, land: pd.DataFrame, new: pd.DataFrame) -> Choice:
    old = sphere.unit_vectors(built.sites)
    order, means = rank(sphere.unit_vectors(land), sphere.unit_vectors(new), old)
    new = new.iloc[order]
    table = pd.DataFrame({"rank": np.arange(len(new)) + 1}, new.index).join(new[["lon", "lat"]])
    table = table.join(new.drop(columns=["lon", "lat"])).assign(
        mean=built.near(new).astype(float).round(6),
        width95=built.near(new, "width95").astype(float).round(6),
        nearest_site_km=sphere.nearest_km(sphere.unit_vectors(new), old).round(2),
        gap_km=np.round(means[1:], 2),
    )
    return Choice(table, means[0], land)
