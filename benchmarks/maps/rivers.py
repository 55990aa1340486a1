"""How well `river` predicts, and how true its intervals and end members are.

python -m benchmarks.maps.rivers sacramento | simulated | shares
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import isoscape
from benchmarks.processes import SHARED
from isoscape import assignment, unmix
from isoscape.isotopes import DEFAULT
from isoscape.rivers.simulation import SimulatedBasin
from isoscape.study.kriging import krige

DATA = SHARED / "data/rivers"
RATIO = DEFAULT.name
FIRST_SEED = 1000
"""The model's constants were settled on basins with lower seeds."""


def sacramento(folder):
    """The files as saved, against kriging on the same folds."""
    files = DATA / "sacramento_river_isoscape.gpkg", DATA / "sacramento_water_sr.csv"
    for concentration in (None, "none"):
        river = isoscape.river(*files, folder / str(concentration), concentration=concentration)
        sites, values = river.sites, river.sites[RATIO]
        print(river.metrics["weights"], "; lowest lower95", river.reaches["lower95"].min())
        for key, prefix in (("reaches", ""), ("spatial", "spatial_")):
            kriged, scores = pd.Series(np.nan, sites.index), river.metrics[key]
            for _, hidden in sites.groupby(f"{prefix}fold"):
                others = sites.drop(index=hidden.index)
                kriged[hidden.index] = krige(others, others[RATIO].to_numpy(), hidden)
            by_reach = np.square(sites[f"{prefix}mean"] - values).groupby(sites["reach"]).mean()
            print(
                f"  {key}: RMSE {scores['rmse']:.6f}, contains {scores['coverage95']:.1%}, width "
                f"{scores['width95']:.4f}; kriging {np.sqrt(np.mean((kriged - values) ** 2)):.6f}; "
                f"each reach counted once {np.sqrt(by_reach.mean()):.6f}"
            )


def simulated(folder, basins=12):
    """New samples from every reach, the job's own validation, and fish of known origin."""
    for skewed, samples, strays in [(a, b, 0) for b in (30, 80) for a in (0, 1)] + [(1, 80, 4)]:
        rows = []
        for seed in range(FIRST_SEED, FIRST_SEED + basins):
            basin = SimulatedBasin.of(1500, seed, skewed=bool(skewed))
            water, everywhere = basin.water(samples), np.arange(1500)
            water.loc[: strays - 1, RATIO] = (
                basin.measured(everywhere).sample(strays, random_state=0)[RATIO].values
            )
            river = isoscape.river(basin.lines, water, folder / "river", overwrite=True)
            new, reaches = basin.measured(everywhere)[RATIO], river.reaches
            inside = new.between(reaches["lower95"], reaches["upper95"])
            homes = basin.random.choice(
                1500, 60, p=reaches["length_km"] / reaches["length_km"].sum()
            )
            fish = basin.places(homes).join(basin.measured(homes)[RATIO])
            checked = assignment.validate(
                assignment.open_landscape(river), assignment.read_specimens(fish).used
            ).curve.query("by == 'probability' and level == 0.9")
            rows.append(
                {
                    "every reach": inside.mean(),
                    "large rivers": inside[basin.truth["upstream_km2"] > 300].mean(),
                    "reaches out": river.metrics["reaches"]["coverage95"],
                    "blocks out": river.metrics["spatial"]["coverage95"],
                    "error / SD": np.sqrt(np.mean((reaches["mean"] - new) ** 2)) / new.std(),
                    "fish in 90% region": checked["inside"].item(),
                    "its share": checked["map_share"].item(),
                }
            )
        found = pd.DataFrame(rows)
        print(
            f"skewed {skewed}, {samples} samples, {strays} strays:",
            found.mean().round(3).to_dict(),
            "single basins",
            found["every reach"].agg(["min", "max"]).round(3).tolist(),
            flush=True,
        )


def shares(folder, basins=40, first=2 * FIRST_SEED):
    """The shares of the water at a basin's greatest confluence, from a new sample below it."""
    for skewed in (False, True):
        found, flagged = [], 0
        for seed in range(first, first + basins):
            basin = SimulatedBasin.of(600, seed, skewed=skewed)
            below, mouths = basin.fork()
            names = [f"Stream {it}" for it in mouths]
            outlets = pd.DataFrame({"name": names, "reach": mouths + 1})
            river = isoscape.river(
                basin.lines, basin.water(40), folder / "river", outlets=outlets, overwrite=True
            )
            target = basin.measured(np.array([below])).assign(Sample="Below")
            fit = unmix.fit(target, sources=river.folder / "sources.csv")
            water = basin.truth["discharge"][mouths].to_numpy()
            rows = fit.shares.set_index("source").loc[names].assign(true=water / water.sum())
            flagged += len(fit.shares) > len(names)
            # Of two shares, one says all.
            found.append(rows[:1] if len(rows) == 2 else rows)
        found = pd.concat(found)
        lower, upper = found["q2.5"], found["q97.5"]
        print(
            f"skewed {skewed}: {found['true'].between(lower, upper).sum()} of {len(found)} shares "
            f"inside, mean width {(upper - lower).mean():.2f}, mean error "
            f"{(found['mean'] - found['true']).abs().mean():.2f}; {flagged} with Unsampled",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", isoscape.IsoscapeWarning)
    with tempfile.TemporaryDirectory() as scratch:
        parts = {it.__name__: it for it in (sacramento, simulated, shares)}
        parts[sys.argv[1]](Path(scratch))
