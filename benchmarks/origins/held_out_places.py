"""Real places, each with what a regional map that lacks its survey predicts within 10 km.

A region is the box 300 km around a survey's samples, and its model has the covariates and the
background of `init --around`. The surveys are dealt alternately, by size, into a half on which
constants may be chosen and a half that is reported.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import isoscape
from benchmarks.maps import compilation as data
from isoscape import sphere
from isoscape.assignment.landscape.areas import WGS84
from isoscape.degrees import EARTH_RADIUS_KM, box_around, even_points, with_margin, wrap_longitudes
from isoscape.distribution.cells import STORED_LEVELS, Quantiles, encode
from isoscape.isotopes import STRONTIUM
from isoscape.tables import read_table

TREES, CELLS, OWN, FEWEST_LOCALS = 100, 40, 5, 3
LOCAL_KM, MIGRANT_KM, REGION_KM = 10, 50, 300
MOST_REGIONS, MOST_MIGRANTS = 3, 100
POSITIONS = ("position_east", "position_north", "position_northeast", "position_southeast")
NOT_OF_INIT = ("basement_age", "bouguer", "landcover")
ANIMALS = ["mammal", "invertebrates", "reptile", "amphibian"]


@dataclass(frozen=True)
class Place:
    survey: str
    is_reported: bool
    samples: pd.DataFrame
    """The survey's samples within 10 km; those marked `own` are the baseline."""
    migrants: np.ndarray
    cells: Quantiles
    retrained: Quantiles | None
    """From the map that also has the baseline's samples, where there is a baseline."""


def land_samples() -> pd.DataFrame:
    rows = data.compilation().rows
    kinds = read_table(data.WORKBOOK, "Database").frame["Type 2"]
    rows = rows.assign(human=kinds == "Human", animal=rows["substrate"].isin(ANIMALS))
    return rows[rows["animal"] | rows["substrate"].isin(["plant", "minerals"])]


def clusters(rows: pd.DataFrame, km: float) -> Iterator[tuple[pd.Series, pd.DataFrame]]:
    """Each centre with the samples near it, the densest first."""
    while len(rows):
        points = sphere.unit_vectors(rows)
        near = KDTree(points).query_ball_point(points, km / EARTH_RADIUS_KM)
        centre = int(np.argmax([len(it) for it in near]))
        yield rows.iloc[centre], rows.iloc[near[centre]]
        rows = rows.drop(index=rows.index[near[centre]])


def with_baseline(samples: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Five plants, soils or animals, but no people, if enough are left to test."""
    usable = samples.index[~samples["human"]]
    is_enough = len(usable) >= OWN and len(samples) >= OWN + FEWEST_LOCALS
    own = random.choice(usable, OWN, replace=False) if is_enough else []
    return samples.assign(own=samples.index.isin(own))


def disc(centre: pd.Series) -> pd.DataFrame:
    steps = np.arange(CELLS)
    metres = 1000 * LOCAL_KM * np.sqrt(steps / CELLS)
    lon, lat, _ = WGS84.fwd(
        0 * metres + centre["lon"], 0 * metres + centre["lat"], 137.5 * steps, metres
    )
    return pd.DataFrame({"lon": lon, "lat": lat})


def with_position(places: pd.DataFrame, region: pd.DataFrame) -> pd.DataFrame:
    east, north = (
        wrap_longitudes(places["lon"].to_numpy(), region["lon"].iloc[0]),
        places["lat"].to_numpy(),
    )
    return places.assign(
        **dict(zip(POSITIONS, (east, north, east + north, east - north), strict=True))
    )


def fitted(others: pd.DataFrame, own: pd.DataFrame, region: pd.DataFrame):
    bounds = with_margin(box_around(region["lon"].values, region["lat"].values), REGION_KM)
    lon, lat, _ = even_points(bounds, 1000)
    sites = pd.concat([own.assign(background=False), others.assign(background=True)])
    mapped = pd.DataFrame({"lon": lon, "lat": lat})
    inputs, sites = data.compilation().inputs, with_position(sites, region)
    names = [it for it in (*inputs.covariates, *POSITIONS) if it not in NOT_OF_INIT]
    model = isoscape.Model(
        TREES, categorical=[it for it in inputs.categorical if it in names], workers=1
    )
    return model.fit(
        sites[names],
        sites["sr87_sr86"],
        lon=sites["lon"],
        lat=sites["lat"],
        mapped_points=mapped,
        background=sites["background"],
    )


def predicted(model, cells: pd.DataFrame) -> Quantiles:
    knots = model.forest_.distribution(cells, (*STORED_LEVELS, 0.025, 0.975))[1]
    return Quantiles.of(encode(knots[:-2], STRONTIUM), STRONTIUM, knots[-2:])


def places_of(rows: pd.DataFrame, survey: str, is_reported: bool) -> Iterator[Place]:
    world, random = data.compilation(), np.random.default_rng(0)
    mine = rows[rows["survey"] == survey]
    others = data.apart_from(world.sites_of(rows[rows["survey"] != survey]), mine)
    for _, (_, region) in zip(range(MOST_REGIONS), clusters(mine, REGION_KM), strict=False):
        found = [(it, with_baseline(near, random)) for it, near in clusters(region, LOCAL_KM)]
        found = [(it, near) for it, near in found if (near["own"] | near["animal"]).any()]
        if not found:
            continue
        own = world.sites_of(pd.concat([near[near["own"]] for _, near in found]))
        plain = fitted(others, own[:0], region)
        retrained = fitted(others, own, region) if len(own) else None
        discs = pd.concat([disc(it).assign(place=at) for at, (it, _) in enumerate(found)])
        for at, cells in with_position(data.with_covariates(discs, world.inputs), region).groupby(
            "place"
        ):
            centre, near = found[at]
            km = data.km_between(rows, disc(centre)[:1])
            far = rows["sr87_sr86"][(km > MIGRANT_KM) & (km < 2 * REGION_KM)].to_numpy()
            yield Place(
                survey,
                is_reported,
                near[["lon", "lat", "sr87_sr86", "human", "animal", "own"]],
                random.permutation(far.copy())[:MOST_MIGRANTS],
                predicted(plain, cells),
                predicted(retrained, cells) if retrained and near["own"].any() else None,
            )


def held_out_places() -> list[Place]:
    """GEMAS is in neither half, since it has one sample to 2,500 km2."""
    rows, places = land_samples(), []
    sizes = rows["survey"][rows["survey"] != data.GEMAS].value_counts()
    for rank, survey in enumerate(sizes.index[sizes >= OWN]):
        places += places_of(rows, survey, is_reported=rank % 2 == 1)
        print(f"{rank + 1} surveys, {len(places):,} places", end="\r", flush=True)
    return places
