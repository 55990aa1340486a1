"""Assign the sites of surveys that a map has never seen.

    python -m benchmarks.origins.assignment_held_out [--trees N] [western_europe] [world]

The quantiles go through the product's encoding, likelihood and regions. The map is a sample of its
cells: all of Western Europe, or the world's land in a box 500 km wider than the survey.
"""

import argparse

import numpy as np
import pandas as pd
from rasterio.windows import Window

import isoscape
from benchmarks.maps import compilation as data
from benchmarks.maps.compilation import compilation, fit, show
from benchmarks.maps.surveys import LARGEST, SMALLER, left_out, western_tests
from isoscape.assignment import Landscape, Posterior, Specimen, Tissue
from isoscape.assignment.inference.validation import Validation, check
from isoscape.assignment.landscape.cells import CellSubset, MappedChunk
from isoscape.assignment.landscape.likelihood import Likelihood
from isoscape.degrees import box_around, even_points, with_margin
from isoscape.distribution.cells import STORED_LEVELS, Normal, Quantiles, encode
from isoscape.isotopes import STRONTIUM

LIKELIHOOD = Likelihood(("sr87_sr86",), (Tissue(),), np.eye(1), (STRONTIUM,))


def map_sample(inputs, bounds, count):
    lon, lat, _ = even_points(bounds, count)
    return data.with_covariates(pd.DataFrame({"lon": lon, "lat": lat}), inputs)


def layer_of(forest, table, likelihood):
    """What a build would store for these cells."""
    if likelihood == "forest":
        return Quantiles.of(
            encode(forest.distribution(table, STORED_LEVELS)[1], STRONTIUM), STRONTIUM
        )
    return Normal.of(*forest.predict_table(table)[["mean", "sd"]].to_numpy().T)


def checks(grid, layer, ratios):
    """The sites' cells come first in `layer`. They have no area, so are no part of the map."""
    areas = np.where(np.arange(len(layer)) < len(ratios), 0.0, 1.0)
    index = np.arange(len(areas), dtype="uint32")
    cells = MappedChunk(Window(0, 0, len(areas), 1), index, areas, areas, (layer,))
    landscape = Landscape(grid, LIKELIHOOD, [cells])
    for at, ratio in enumerate(ratios):
        posterior = Posterior(landscape, Specimen("", {"sr87_sr86": ratio}))
        yield check(posterior, CellSubset(0, np.array([at])))


def scores(inputs, model, sites, cells, likelihood="forest"):
    layer = layer_of(model.forest_, pd.concat([sites[cells.columns], cells]), likelihood)
    validation = Validation.of(checks(inputs.stack.grid, layer, sites["sr87_sr86"]))
    samples, curve = validation.samples, validation.curve.set_index(["by", "level"])
    return {
        "sites": len(sites),
        "in 50%": curve.at[("probability", 0.5), "inside"],
        "in 90%": curve.at[("probability", 0.9), "inside"],
        "its map share": curve.at[("probability", 0.9), "map_share"],
        "mean bits": samples["bits"].mean(),
        "own cell rejected": (samples["p"] < 0.05).mean(),
        "outside the 95% interval": 1 - data.scores(model, sites)["coverage95"],
    }


def western_europe(_):
    inputs = isoscape.gather(data.SHARED / "recipes/western-europe.toml")
    model, tests = fit(inputs, inputs.sites, 500), western_tests(inputs)
    cells = map_sample(inputs, inputs.recipe.region.bounds, 10_000)
    for likelihood in ("forest", "normal"):
        found = {name: scores(inputs, model, it, cells, likelihood) for name, it in tests.items()}
        show(f"Western Europe, the {likelihood} likelihood", found, pooled=True)


def of_the_world(trees, ranks):
    whole, found = compilation(), {}
    for name, sites, model in left_out(trees, ranks):
        bounds = with_margin(box_around(sites["lon"].to_numpy(), sites["lat"].to_numpy()), 500)
        found[name] = scores(whole.inputs, model, sites, map_sample(whole.inputs, bounds, 2000))
    return found


def world(trees):
    show("The 20 largest surveys, left out of the world", of_the_world(trees, LARGEST), pooled=True)
    show("The next 80 surveys, left out of the world", of_the_world(trees, SMALLER), pooled=True)


def main():
    parts = {it.__name__: it for it in (western_europe, world)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--trees", type=int, default=100, help="for the world's models")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.trees)


if __name__ == "__main__":
    main()
