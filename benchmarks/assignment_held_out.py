"""Assign Western Europe's sites, held out, with the forest's likelihood and with the normal one.

    python -m benchmarks.assignment_held_out          # the reported figures; about four CPU minutes
    python -m benchmarks.assignment_held_out --tune   # the smoothing, on other folds

Neither a fold's forest nor its calibration has seen the fold's sites. The quantiles go through the
product's encoding, likelihood and regions. The map is a random sample of the mapped 1 km cells.
"""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from rasterio.windows import Window

import isoscape
from isoscape.assignment import Landscape, Posterior, Specimen, Tissue
from isoscape.assignment.landscape import Cells, Selection
from isoscape.assignment.likelihood import Likelihood, Smoothing
from isoscape.assignment.validation import Validation, check
from isoscape.evaluation.folds import spatial_folds
from isoscape.export import distribution
from isoscape.forest.calibration import KNOTS, Calibration
from isoscape.forest.cross_validation import random_folds, splits
from isoscape.forest.fitting import ForestSettings

RECIPE = Path(__file__).resolve().parents[2] / "shared/recipes/western-europe.toml"
REPORTED_SEED, TUNING_SEED = 0, 101
MAP_CELLS, TUNING_CELLS = 20_000, 8000
CANDIDATES = (0.25, 0.35, 0.5), (0.45, 0.6, 0.75, 0.9), (0.06, 0.12, 0.18), (0.0002, 0.0003)
INNER_FOLDS, INNER_TREES = 5, 100
LIKELIHOOD = Likelihood(("sr87_sr86",), (Tissue(),), np.eye(1))


def fit(inputs, sites, trees, seed):
    table, settings = sites[list(inputs.covariates)], ForestSettings(trees, seed)
    return isoscape.Forest.fit(
        table,
        sites["sr87_sr86"],
        categorical=inputs.categorical,
        settings=settings,
        calibrated=False,
    )


def calibrated_forest(inputs, sites, seed):
    """A forest calibrated, as a build's is, on random folds of its own training sites."""
    raw = np.empty((len(KNOTS), len(sites)))
    for fold in splits(random_folds(len(sites), seed, folds=INNER_FOLDS)):
        inner = fit(inputs, sites[~fold], INNER_TREES, seed)
        raw[:, fold] = inner.distribution(sites[fold], KNOTS)[1]
    calibration = Calibration.fit(raw, sites["sr87_sr86"].to_numpy())
    return replace(fit(inputs, sites, inputs.recipe.model.trees, seed), calibration=calibration)


def map_sample(inputs):
    """The covariates of cells drawn evenly from the map, whose projection is equal-area."""
    stack, random = inputs.stack, np.random.default_rng(0)
    lon, lat = stack.grid.to_lonlat(*random.uniform(0, stack.grid.shape, (10 * MAP_CELLS, 2)).T)
    mapped = np.flatnonzero(stack.maps(lon, lat))[: 2 * MAP_CELLS]
    return stack.at(lon[mapped], lat[mapped]).dropna()[:MAP_CELLS]


def layers(forest, table):
    """What a build would store for these cells, by likelihood."""
    codes = distribution.encode(forest.distribution(table, distribution.LEVELS)[1])
    maps = forest.predict_table(table)[["mean", "sd"]].to_numpy("float32").T
    return {"forest": codes, "normal": np.ascontiguousarray(maps, float)}


def folds(inputs, seed, methods):
    """Each scheme's name, held-out sites and forest."""
    schemes = {"random": random_folds(len(inputs.sites), seed)}
    for method in methods:
        schemes[method] = spatial_folds(inputs.sites, inputs.mapped_points, method, seed).labels
    for scheme, labels in schemes.items():
        for fold in splits(labels):
            yield scheme, inputs.sites[fold], calibrated_forest(inputs, inputs.sites[~fold], seed)


def checks(grid, layer, ratios, site_area=0.0):
    """The sites' cells come first in `layer`. With no area they are no part of the map."""
    areas = np.where(np.arange(layer.shape[1]) < len(ratios), site_area, 1.0)
    index = np.arange(len(areas), dtype="uint32")
    cells = Cells(Window(0, 0, len(areas), 1), index, areas, areas, (layer,))
    landscape = Landscape(grid, LIKELIHOOD, [cells])
    for at, ratio in enumerate(ratios):
        posterior = Posterior(landscape, Specimen("", {"sr87_sr86": ratio}))
        yield check(posterior, Selection(0, np.array([at]))) | {"fit_p": posterior.fit_p}


def among_sites(grid, parts):
    """Coverage where the prior is right: the map is the held-out sites' own cells."""
    layer, ratios = (np.hstack(each) for each in zip(*parts, strict=True))
    found = checks(grid, np.ascontiguousarray(layer), ratios, site_area=1.0)
    return np.mean([row["probability_rank"] < 0.9 for row in found])


def scores(found):
    validation = Validation.of(found)
    samples, curve = validation.samples, validation.curve.set_index(["by", "level"])
    return {
        "in 50%": curve.at[("probability", 0.5), "inside"],
        "in 90%": curve.at[("probability", 0.9), "inside"],
        "its map share": curve.at[("probability", 0.9), "map_share"],
        "in best 10% of area": curve.at[("area", 0.1), "inside"],
        "mean bits": samples["bits"].mean(),
        "median bits": samples["bits"].median(),
        "bits, floor -10": samples["bits"].clip(lower=-10).mean(),
        "own cell rejected": (samples["p"] < 0.05).mean(),
        "nothing fits": (samples["fit_p"] < 0.05).mean(),
    }


def report(inputs):
    grid, cells, found, own = inputs.stack.grid, map_sample(inputs), {}, {}
    for scheme, sites, forest in folds(inputs, REPORTED_SEED, ["blocks", "knndm"]):
        for name, layer in layers(forest, pd.concat([sites[cells.columns], cells])).items():
            ratios = sites["sr87_sr86"].to_numpy()
            found.setdefault((scheme, name), []).extend(checks(grid, layer, ratios))
            own.setdefault((scheme, name), []).append((layer[:, : len(ratios)], ratios))
    table = pd.DataFrame({key: scores(each) for key, each in found.items()})
    table.loc["in 90%, sites as the map"] = [among_sites(grid, parts) for parts in own.values()]
    print(f"{len(inputs.sites):,} sites on {len(cells):,} cells. Target: 0.87 to 0.93 in 90%.")
    print(table.round(3).to_string())


def trial(held_out, smoothing):
    """Each scheme's mean log score in bits, and its share of true sites in the 90% region."""
    likelihood, rows = replace(LIKELIHOOD, smoothing=smoothing), []
    for scheme, ratios, codes in held_out:
        for at, ratio in enumerate(ratios):
            densities = np.exp(
                likelihood.evaluate([codes], Specimen("", {"sr87_sr86": ratio})).logs
            )
            mapped = densities[len(ratios) :]
            inside = mapped @ (mapped > densities[at]) < 0.9 * mapped.sum()
            rows.append((scheme, np.log2(densities[at]), inside))
    means = pd.DataFrame(rows, columns=["scheme", "score", "inside"]).groupby("scheme").mean()
    return smoothing._asdict() | {"score": means["score"].mean(), **means["inside"]}


def choose(held_out):
    """The best score among smoothings whose 90% regions hold 88 to 92% in both schemes."""
    trials = pd.DataFrame(trial(held_out, Smoothing(*it)) for it in product(*CANDIDATES))
    trials["miss"] = ((trials[["random", "blocks"]] - 0.9).abs().max(axis=1) - 0.02).clip(lower=0)
    print(trials.sort_values(["miss", "score"], ascending=[True, False]).head().to_string())
    print(f"The best score of any: {trials['score'].max():.3f}")


def tune(inputs):
    cells, held_out = map_sample(inputs)[:TUNING_CELLS], []
    for scheme, sites, forest in folds(inputs, TUNING_SEED, ["blocks"]):
        codes = layers(forest, pd.concat([sites[cells.columns], cells]))["forest"]
        held_out.append((scheme, sites["sr87_sr86"].to_numpy(), codes))
    choose(held_out)


if __name__ == "__main__":
    (tune if "--tune" in sys.argv else report)(isoscape.gather(RECIPE))
