"""What the global compilation adds to a survey of 30 clustered sites.

In each region a survey is drawn as three clusters of neighbouring sites, of which ten each train
the model and five are held out. The background is the rest of the world, without any study that
has a site in the region. Every other site of the region tests the map. A loopback server stands in
for the catalogue's sources.

    python -m benchmarks.maps.background [--repeats 6] [--clusters 3] [--valleys 12]
"""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import isoscape
from benchmarks.maps import compilation
from benchmarks.processes import SHARED
from isoscape import sphere
from isoscape.degrees import Bounds, box_around, even_points, in_bounds, with_margin
from isoscape.evaluation import scores
from isoscape.evaluation.scores import KNOTS
from isoscape.mapping.inputs import Inputs
from tests.mirror import standing_in

REGIONS: dict[str, Bounds] = {
    "France": (-5, 43, 8, 50),
    "Britain": (-6, 50, 2, 59),
    "Ireland": (-11, 51, -6, 55.5),
    "Italy": (7, 36, 19, 46.5),
    "South Africa": (17, -35, 29, -25),
    "Maya lowlands": (-94, 14, -86, 22),
    "Antilles": (-75, 10, -59, 23),
    "Eastern USA": (-98, 29, -70, 47),
}
CLUSTERS, TRAINING, HELD_OUT, FEWEST_LEFT = 3, 10, 5, 30


def draw_survey(
    region: pd.DataFrame, clusters: int, random: np.random.Generator
) -> tuple[list, list]:
    """The labels of a survey's training sites, and of its held-out ones."""
    training, held_out = [], []
    for _ in range(clusters):
        left = region.drop(index=training + held_out)
        points = sphere.unit_vectors(left)
        nearest = np.argsort(-points @ random.choice(points))[: TRAINING + HELD_OUT]
        cluster = random.permutation(left.index[nearest]).tolist()
        training, held_out = training + cluster[:TRAINING], held_out + cluster[TRAINING:]
    return training, held_out


def fitted(sites: pd.DataFrame, bounds: Bounds, inputs: Inputs, trees: int) -> isoscape.Model:
    lon, lat, _ = even_points(bounds, 1000)
    return isoscape.Model(trees=trees, categorical=inputs.categorical, workers=1).fit(
        sites[list(inputs.covariates)],
        sites["sr87_sr86"],
        lon=sites["lon"],
        lat=sites["lat"],
        mapped_points=pd.DataFrame({"lon": lon, "lat": lat}),
        survey=sites["survey"],
        background=sites["background"],
        cell_km=1,
    )


def crps(model: isoscape.Model, sites: pd.DataFrame) -> float:
    quantiles = model.forest_.distribution(sites, KNOTS)[1]
    return scores.crps(sites["sr87_sr86"].to_numpy(), quantiles).mean()


def covered(model: isoscape.Model, sites: pd.DataFrame) -> float:
    maps = model.predict_maps(sites)
    return sites["sr87_sr86"].between(maps["lower95"], maps["upper95"]).mean()


def within(places: pd.DataFrame, bounds: Bounds) -> pd.DataFrame:
    return places[in_bounds(bounds, places["lon"].to_numpy(), places["lat"].to_numpy())]


def trial(inputs: Inputs, bounds: Bounds, seed: int, clusters: int, trees: int) -> dict[str, float]:
    sites, region = inputs.sites, within(inputs.sites, bounds)
    others = sites[~sites["survey"].isin(within(inputs.samples.rows, bounds)["survey"])]
    training, held_out = draw_survey(region, clusters, np.random.default_rng(seed))
    own = region.loc[training].assign(background=False, survey="own")
    alone, pooled = (fitted(it, bounds, inputs, trees) for it in (own, pd.concat([own, others])))
    across = region.drop(index=training + held_out)
    return {
        "CRPS alone": crps(alone, across),
        "CRPS pooled": crps(pooled, across),
        "held, own sites": covered(pooled, region.loc[held_out]),
        "held, region": covered(pooled, across),
        "held, region, alone": covered(alone, across),
    }


def compare(inputs: Inputs, repeats: int, clusters: int, trees: int) -> None:
    fewest = clusters * (TRAINING + HELD_OUT) + FEWEST_LEFT
    found = {
        (name, seed): trial(inputs, bounds, seed, clusters, trees)
        for (name, bounds), seed in product(REGIONS.items(), range(repeats))
        if len(within(inputs.sites, bounds)) >= fewest
    }
    means = pd.DataFrame.from_dict(found, orient="index").groupby(level=0, sort=False).mean()
    means["change"] = means["CRPS pooled"] / means["CRPS alone"] - 1
    print(f"\n{clusters * TRAINING} sites\n{means.to_string(float_format='{:.5f}'.format)}")
    print(f"CRPS changes by {means['change'].mean():+.1%} +- {means['change'].sem():.1%}.")
    own = len(found) * clusters * HELD_OUT
    print(f"The 95% interval holds {means['held, own sites'].mean():.1%} of {own} own sites.")


def valleys(sites: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The densest sets of neighbouring sites, 400 km or more apart, shuffled."""
    sites = sites[~sites[["lon", "lat"]].round(2).duplicated()]
    points, centres = sphere.unit_vectors(sites), []
    chords, members = KDTree(points).query(points, CLUSTERS * (TRAINING + HELD_OUT))
    for centre in np.argsort(chords[:, -1], kind="stable"):
        if not centres or sphere.nearest_km(points[[centre]], points[centres])[0] > 400:
            centres.append(centre)
            yield sites.iloc[members[centre]].sample(frac=1, random_state=0)


def in_valleys(inputs: Inputs, count: int, trees: int) -> None:
    """The map is the box around the sites, and the test is at the survey's own held-out ones."""
    found = []
    for valley in islice(valleys(inputs.sites), count):
        own = valley[: CLUSTERS * TRAINING].assign(background=False, survey="own")
        others = inputs.sites[~inputs.sites["survey"].isin(valley["survey"])]
        bounds = with_margin(box_around(valley["lon"].values, valley["lat"].values), 5)
        for name, sites in {"alone": own, "pooled": pd.concat([own, others])}.items():
            model = fitted(sites, bounds, inputs, trees)
            found.append({"model": name, **compilation.scores(model, valley[len(own) :])})
    means = pd.DataFrame(found).groupby("model").mean()
    compilation.show(f"{count} valleys", means.to_dict("index"))


def main(folder: Path, options: argparse.Namespace) -> None:
    with standing_in(folder / "cache") as mirror, warnings.catch_warnings(action="ignore"):
        mirror.serve_shared(SHARED)
        recipe = isoscape.init(output=folder / "none.toml", around=(2, 47), overwrite=True).path
        inputs = isoscape.gather(recipe)
        tiles = sum(key.startswith("macrostrat/") for key in set(mirror.asked))
        print(f"{len(inputs.sites):,} background sites; {tiles} tiles were asked for.")
        if options.repeats:
            compare(inputs, options.repeats, options.clusters, options.trees)
        if options.valleys:
            in_valleys(inputs, options.valleys, options.trees)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=6, help="surveys in each region")
    parser.add_argument("--clusters", type=int, default=CLUSTERS, help="of ten sites each")
    parser.add_argument("--valleys", type=int, default=12)
    parser.add_argument("--trees", type=int, default=50)
    parser.add_argument("--keep", type=Path, help="a folder to work in and keep")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main((given.keep or Path(scratch)).resolve(), given)
