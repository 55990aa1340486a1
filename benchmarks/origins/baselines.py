"""Local ranges with a baseline, and for animals, on surveys that the map has never seen.

    python -m benchmarks.origins.baselines [--keep FILE] [--choosing]

A survey weighs as the root of its number of sites, and ± is a standard error between surveys.
`--keep` stores the fitted maps' predictions, which take ten minutes, or reads them. `--choosing`
shows the half of the surveys on which a constant may be chosen, in place of the reported half.
"""

import argparse
import pickle
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.origins.held_out_places import Place, held_out_places
from isoscape.assignment import Tissue
from isoscape.assignment.locality.distributions import Mixture, Scatter, Updated
from isoscape.assignment.locality.judge import FEWEST_OTHERS
from isoscape.isotopes import STRONTIUM


def mixture(cells) -> Mixture:
    return Mixture(cells, np.full(len(cells), 1 / len(cells)), Tissue())


def scored(place: Place, rule: str, ends, local: pd.DataFrame) -> dict:
    low, high = ends[0], ends[-1]
    outside = (place.migrants < low) | (place.migrants > high)
    return {
        "rule": rule,
        "survey": place.survey,
        "sites": len(local[["lon", "lat"]].drop_duplicates()),
        "samples": len(local),
        "contains": local["sr87_sr86"].between(low, high).mean(),
        "finds": outside.mean() if len(outside) else np.nan,
        "width": high - low,
    }


def with_a_baseline(place: Place) -> Iterator[dict]:
    if place.retrained is None:
        return
    own, local = place.samples["sr87_sr86"][place.samples["own"]], place.samples.query("~own")
    scatter = Scatter.of(own.to_numpy(), STRONTIUM)
    for rule, found in {
        "The map alone": mixture(place.cells),
        "Baseline and map": Updated(scatter, STRONTIUM, mixture(place.cells)),
        "Baseline, also in the map": Updated(scatter, STRONTIUM, mixture(place.retrained)),
        "Baseline, with no map": Updated(scatter, STRONTIUM, None),
    }.items():
        yield scored(place, rule, found.ranges(), local)
    yield scored(place, "Mean ± 2 SD", own.mean() + np.array([-2, 2]) * own.std(), local)


def for_animals(place: Place) -> Iterator[dict]:
    if len(animals := place.samples.query("animal")):
        yield scored(place, "As mapped", mixture(place.cells).ranges(), animals)
        narrowed = mixture(place.cells.for_animals(STRONTIUM))
        yield scored(place, "--material animal", narrowed.ranges(), animals)


def by_the_others(place: Place) -> Iterator[dict]:
    """Each animal or person against the others of its place."""
    animals, mapped = place.samples.query("animal"), mixture(place.cells)
    for rule, prior in {"With the map": mapped, "With no map": None}.items():
        for at in range(len(animals) * (len(animals) > FEWEST_OTHERS)):
            others = Scatter.of_most(np.delete(animals["sr87_sr86"], at), STRONTIUM)
            row = scored(
                place, rule, Updated(others, STRONTIUM, prior).ranges(), animals[at : at + 1]
            )
            yield row | {"sites": len(animals[["lon", "lat"]].drop_duplicates()) / len(animals)}


def summary(rows: pd.DataFrame) -> pd.Series:
    in_survey = rows.groupby("survey")["sites"].transform("sum")
    weights, found = rows["sites"] / np.sqrt(in_survey), {}
    for name in ("contains", "finds"):
        shares = weights.where(rows[name].notna())
        mean = (shares * rows[name]).sum() / shares.sum()
        errors = (shares * (rows[name] - mean)).groupby(rows["survey"]).sum() / shares.sum()
        found[name] = f"{mean:.1%} ± {np.linalg.norm(errors):.1%}"
    median = np.quantile(rows["width"], 0.5, weights=weights, method="inverted_cdf")
    found |= {
        "median width": f"{median:.5f}",
        "mean width": f"{np.average(rows['width'], weights=weights):.5f}",
    }
    return pd.Series(
        found
        | {"rows": len(rows), "surveys": rows["survey"].nunique(), "samples": rows["samples"].sum()}
    )


def main(keep: Path | None, choosing: bool) -> None:
    places = pickle.loads(keep.read_bytes()) if keep and keep.exists() else held_out_places()
    if keep:
        keep.write_bytes(pickle.dumps(places))
    places = [it for it in places if it.is_reported != choosing]
    for test in (with_a_baseline, for_animals, by_the_others):
        rows = pd.DataFrame([row for it in places for row in test(it)])
        print(f"\n{test.__name__}\n{rows.groupby('rule', sort=False).apply(summary).to_string()}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--choosing", action="store_true")
    main(**vars(parser.parse_args()))
