"""`plan`'s sites beside as many at random, on real sites.

    python -m benchmarks.maps.planning [--repeats N] [--trees N] [--sites N]

In each region, a random third of the compilation's sites is held out for scoring. Twenty of the
others stand for an earlier survey: either scattered, or the nearest to one random site. The rest
are the candidates. Chance picks among them, and so does `plan` in two ways: as with candidates, and
anywhere on the land, with each site then moved to the nearest candidate. A forest is grown on the
earlier survey and each pick. Its CRPS is averaged over the held-out sites, each alike and each by
the area of land that it is nearest to.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from rasterio.windows import Window
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import isoscape
from benchmarks.processes import SHARED
from isoscape import StoredBuild, open_build, sphere
from isoscape.builds.cells import values_at
from isoscape.degrees import Bounds, in_bounds
from isoscape.evaluation.learner import Learner
from isoscape.export.cog import Bands, write_cog
from isoscape.grid import Grid
from isoscape.planning.choosing import among, anywhere
from isoscape.planning.land import Area, land_bounds
from isoscape.rasters.features import read_features
from isoscape.recipe import ModelSpec

REGIONS = {
    "Britain and Ireland": (-11, 50, 2, 59),
    "France": (-5, 43.5, 7.5, 50),
    "Iberia": (-10, 36, 3.5, 43.5),
    "Italy": (7.5, 36.5, 18.5, 47),
    "Central Europe": (6, 47, 24, 55),
    "Scandinavia": (4, 55, 32, 71),
    "North America": (-125, 15, -65, 55),
    "Africa": (-18, -35, 52, 30),
}
UNSEEN_REGIONS = {
    "Latin America": (-92, -56, -34, 15),
    "Asia": (60, 5, 146, 55),
    "Australasia": (112, -48, 179, -10),
    "Eastern Mediterranean": (18.5, 30, 60, 47),
}
"""These had no part in choosing the rule."""
EARLIER_SITES = 20
RANDOM_PICKS = 2
LEVELS = (np.arange(50) + 0.5) / 50


def land_of(bounds: Bounds, folder: Path) -> StoredBuild:
    """A build of 10 km cells that holds nothing but where the land is, which is all that counts."""
    grid = Grid.from_bounds(bounds, 10_000)
    land = read_features("land", SHARED / "data/land/ne_50m_land.json", bounds)
    window = Window(0, 0, *grid.shape[::-1])
    pixels = land.on_grid(grid, bounds).read(window)
    for name in ("mean", "width95"):
        write_cog(folder / f"{name}.tif", grid, [(window, pixels)], Bands([name]))
    return open_build(folder)


def crps(known: pd.DataFrame, test: pd.DataFrame, inputs, trees: int) -> np.ndarray:
    """Each test site's CRPS: twice the mean pinball loss over even levels."""
    table, ratios = known[list(inputs.covariates)], known["sr87_sr86"].to_numpy()
    learner = Learner(table, ratios, inputs.categorical, ModelSpec(trees=trees))
    forest = learner.stand_in(np.ones(len(table), bool))
    errors = test["sr87_sr86"].to_numpy() - forest.distribution(test, LEVELS)[1]
    return 2 * np.maximum(LEVELS[:, None] * errors, (LEVELS[:, None] - 1) * errors).mean(axis=0)


def trial(built: StoredBuild, sites: pd.DataFrame, inputs, seed: int, options) -> dict[str, float]:
    sites = sites.sample(frac=1, random_state=seed)
    test, pool = sites[: len(sites) // 3], sites[len(sites) // 3 :]
    if seed % 2:
        vectors = sphere.unit_vectors(pool)
        pool = pool.iloc[np.argsort(-vectors @ vectors[0], kind="stable")]
    earlier, candidates = pool[:EARLIER_SITES], pool[EARLIER_SITES:]
    earlier.to_csv(built.folder / "sites.csv")
    built = open_build(built.folder)
    free = anywhere(built, Area.of(land_bounds(built), None), options.sites)
    apart = cdist(sphere.unit_vectors(free.sites), sphere.unit_vectors(candidates), "sqeuclidean")
    nearest = KDTree(sphere.unit_vectors(test)).query(sphere.unit_vectors(free.land))[1]

    def scores(new: pd.DataFrame) -> np.ndarray:
        return crps(pd.concat([earlier, new]), test, inputs, options.trees)

    picks = (candidates.sample(options.sites, random_state=it) for it in range(RANDOM_PICKS))
    chance = np.mean([scores(new) for new in picks], axis=0)
    chosen = among(built, candidates[["lon", "lat"]], options.sites).sites
    planned = {
        "candidates": scores(candidates.loc[chosen.index]),
        "anywhere": scores(candidates.iloc[linear_sum_assignment(apart)[1]]),
    }
    return {
        f"{rule}, by {unit}": 100 * np.log(values[which].mean() / chance[which].mean())
        for rule, values in planned.items()
        for unit, which in (("site", slice(None)), ("area", nearest))
    }


def compare(inputs, options) -> None:
    rows = []
    for name, bounds in (REGIONS | UNSEEN_REGIONS).items():
        sites = inputs.sites[in_bounds(bounds, inputs.sites["lon"], inputs.sites["lat"])]
        with tempfile.TemporaryDirectory() as folder:
            built = land_of(bounds, Path(folder))
            sites = sites[~np.isnan(values_at(built, sites))]
            for seed in range(options.repeats):
                scores = trial(built, sites, inputs, seed, options)
                rows.append({"region": name, "sites": len(sites), **scores})
    regions = pd.DataFrame(rows).groupby("region", sort=False).mean()
    print("Change in CRPS against random sites, as 100 log ratio (about per cent)")
    print(regions.round(1).to_string())
    for title, names in {"All regions": regions.index, "Unseen": list(UNSEEN_REGIONS)}.items():
        print(title, regions.loc[names].iloc[:, 1:].agg(["mean", "sem"]).round(1).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"repeats": 12, "trees": 200, "sites": 30}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    recipe = isoscape.read_recipe(SHARED / "recipes/world.toml")
    samples = recipe.samples.model_copy(update={"sheet": "Database"})
    compare(isoscape.gather(recipe.model_copy(update={"samples": samples})), options)


if __name__ == "__main__":
    main()
