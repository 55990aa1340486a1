"""Whether intervals hold on surveys that a map has never seen, and where it is veiled.

    python -m benchmarks.maps.surveys [--trees N] [PART ...]

No site of a test survey has a part in the forest, its calibration or its veil. The regional maps
have 500 trees; `--trees` is for the world's 17 models.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd

import isoscape
from benchmarks.maps import compilation as data
from benchmarks.maps.compilation import apart_from, compilation, fit, scores, show
from isoscape.degrees import in_bounds, lattice

ITALY = (6.6, 36.6, 18.6, 47.1)
NETHERLANDS = (3.4, 51.3, 7.1, 53.6)
CONTINENTS = {
    "North America": [(-180, 12, -50, 84)],
    "South America": [(-92, -60, -30, 12)],
    "Europe": [(-25, 36, 45, 72)],
    "Africa": [(-20, -36, 33, 36), (33, -36, 58, 12)],
    "Asia": [(45, 12, 180, 80), (33, 12, 45, 36), (60, -10, 150, 12)],
    "Oceania": [(110, -50, 180, -10)],
}
LARGEST, SMALLER = slice(20), slice(20, 100)
OWN_SCORES = ("sites", "coverage68", "coverage95", "width95", "crps", "rmse", "r2")


def own_folds(model: isoscape.Model) -> dict[str, dict]:
    return {
        f"{kind} folds": {name: model.metrics_[kind][name] for name in OWN_SCORES}
        for kind in ("random", "spatial")
    }


def western_tests(inputs) -> dict[str, pd.DataFrame]:
    """The compilation's surveys that lie on Western Europe's map, but are not among its sites."""
    world = compilation()
    rows, gemas = world.rows, world.survey(data.GEMAS)
    at_home = gemas["country"].isin(data.WESTERN_COUNTRIES)
    used = pd.read_csv(data.SHARED / "data/samples/western_europe.csv")["reference"].astype(str)
    parts = {
        "GEMAS, in the map's countries": gemas[at_home],
        "GEMAS, elsewhere on the map": gemas[~at_home],
        "Ireland": world.survey(data.IRELAND),
        "Every other survey": rows[~rows["survey"].isin([*used, data.GEMAS, data.IRELAND])],
    }
    return {
        name: apart_from(world.sites_of(it, inputs), inputs.sites) for name, it in parts.items()
    }


def western_europe(_: int) -> None:
    inputs = isoscape.gather(data.SHARED / "recipes/western-europe.toml")
    model = fit(inputs, inputs.sites, 500)
    tests = {name: scores(model, sites) for name, sites in western_tests(inputs).items()}
    show(f"Western Europe; reach {model.applicability_.reach_km:.0f} km", tests | own_folds(model))


def italy(_: int) -> None:
    region = compilation(ITALY)
    rows, is_italian = region.rows, region.rows["country"] == "Italy"
    foreign, shared = region.sites_of(rows[~is_italian]), set(rows.loc[~is_italian, "survey"])
    trainings = {
        "All of Italy's sites": rows[is_italian],
        "Without surveys that cross the border": rows[is_italian & ~rows["survey"].isin(shared)],
    }
    found = {
        name: scores(fit(region.inputs, apart_from(region.sites_of(it), foreign), 500), foreign)
        for name, it in trainings.items()
    }
    show("Italy's map on the foreign sites in its bounds", found)


def left_out(
    trees: int, ranks: slice = LARGEST
) -> Iterator[tuple[str, pd.DataFrame, isoscape.Model]]:
    """Surveys by their size, each with a model of the world that lacks its fifth of them."""
    world = compilation()
    names = world.largest_surveys(ranks.stop)[ranks]
    for first in range(5):
        tests = {name: world.sites_of(world.survey(name)) for name in names[first::5]}
        model = fit(world.inputs, apart_from(world.inputs.sites, pd.concat(tests)), trees)
        yield from ((name, sites, model) for name, sites in tests.items())


def surveys(trees: int) -> None:
    found = {name: scores(model, sites) for name, sites, model in left_out(trees)}
    show("The 20 largest surveys, left out of the world", found, pooled=True)


def smaller_surveys(trees: int) -> None:
    """These had no part in choosing the calibration's constants."""
    found = {name: scores(model, sites) for name, sites, model in left_out(trees, SMALLER)}
    show("The next 80 surveys, left out of the world", found, pooled=True)


def continents(trees: int) -> None:
    inputs, found = compilation().inputs, {}
    land = data.with_covariates(inputs.mapped_points, inputs)
    for name, boxes in CONTINENTS.items():
        sites, cells = (
            np.any([in_bounds(box, it["lon"], it["lat"]) for box in boxes], axis=0)
            for it in (inputs.sites, land)
        )
        model = fit(inputs, inputs.sites[~sites], trees)
        veiled = (model.predict_maps(land[cells])["applicability"] > 1).mean()
        found[name] = scores(model, inputs.sites[sites]) | {"land_veiled": veiled}
    show("Each continent, left out of the world", found)


def world(trees: int) -> None:
    """The shared recipe's own map, of plants, soils and mammals."""
    inputs = isoscape.gather(data.SHARED / "recipes/world.toml")
    model = fit(inputs, inputs.sites, trees)
    land = data.with_covariates(inputs.mapped_points, inputs)
    km = data.km_between(land, inputs.sites)
    dutch = pd.DataFrame(dict(zip(("lon", "lat"), lattice(NETHERLANDS, 30), strict=True)))
    parts = {
        "All land": land,
        "No site for 1,000 km": land[km > 1000],
        "A site within 50 km": land[km < 50],
        "The Netherlands": data.with_covariates(dutch, inputs),
    }
    found = {}
    for name, cells in parts.items():
        maps = model.predict_maps(cells)
        veiled, width = (maps["applicability"] > 1).mean(), maps["width95"].mean()
        found[name] = {"cells": len(cells), "veiled": veiled, "width95": width}
    show(f"The world's map; reach {model.applicability_.reach_km:.0f} km", found | own_folds(model))


def south_africa(_: int) -> None:
    sites = pd.read_csv(data.SHARED / "data/samples/south_africa_matrix.csv")
    model = isoscape.Model(categorical=["r.GUM"], workers=1)
    model.fit(sites.filter(like="r."), sites["sr87_sr86"], lon=sites["lon"], lat=sites["lat"])
    published = {
        "published, random": {"rmse": 0.00395, "r2": 0.77},
        "published, spatial": {"rmse": 0.00483, "r2": 0.66},
    }
    same = {
        f"{kind}, same-survey": {
            it: model.metrics_[kind]["same_survey"][it] for it in OWN_SCORES[1:5]
        }
        for kind in ("random", "spatial")
    }
    show("South Africa", own_folds(model) | same | published)


def main() -> None:
    every = western_europe, italy, world, south_africa, continents, surveys, smaller_surveys
    parts = {it.__name__: it for it in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--trees", type=int, default=100)
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.trees)


if __name__ == "__main__":
    main()
