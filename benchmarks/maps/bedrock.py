"""Calibrate the bedrock model on GEOROC, and check it on localities held out from calibration.

python -m benchmarks.maps.bedrock          the held-out check and the timing
python -m benchmarks.maps.bedrock --write  also rewrite isoscape/bedrock/parameters.csv
"""

import argparse
import itertools
import time

import numpy as np
import pandas as pd
import pyogrio

from benchmarks.processes import CHECKOUT
from isoscape.bedrock import bedrock_ratio, model_units
from isoscape.recipe import GeologySpec
from isoscape.tables import write_table
from tests.bedrock.georoc import (
    FOLDS,
    IGNEOUS,
    LOCALITY_DEGREES,
    calibrate,
    held_out,
    read_rocks,
)

DATA = CHECKOUT.parent / "shared" / "data"
PARAMETERS = CHECKOUT / "isoscape" / "bedrock" / "parameters.csv"


def scores(rocks):
    ratio = rocks["sr87_sr86"]
    return {
        "rocks": len(rocks),
        "localities": rocks["locality"].nunique(),
        "below Q1 %": round(100 * (ratio < rocks["q1"]).mean(), 1),
        "Q1 to Q3 %": round(100 * ratio.between(rocks["q1"], rocks["q3"]).mean(), 1),
        "above Q3 %": round(100 * (ratio > rocks["q3"]).mean(), 1),
        "rank correlation": round(ratio.corr(rocks["median"], method="spearman"), 2),
        "mean error": round((ratio - rocks["median"]).abs().mean(), 5),
        "of class median": round((ratio - rocks["baseline"]).abs().mean(), 5),
    }


def report_held_out(rocks):
    by_class = held_out(rocks)
    groups = {
        "all, by GLiM class": by_class,
        **dict(iter(by_class.groupby("glim"))),
        "Precambrian": by_class[by_class["youngest"] > 539],
        "all, by rock name": held_out(rocks, "name"),
    }
    baseline = by_class["sr87_sr86"].corr(by_class["baseline"], method="spearman")
    print(f"Igneous rocks, {FOLDS} folds of {LOCALITY_DEGREES}-degree cells (target: 40 to 60%)")
    print(pd.DataFrame.from_dict({k: scores(v) for k, v in groups.items()}, "index").to_string())
    print(f"The median of each class, which ignores age, has a rank correlation of {baseline:.2f}")


def report_limestone():
    record = pd.read_csv(DATA / "bedrock" / "seawater_phanerozoic.csv", index_col=0)["sr87_sr86"]
    modelled, marine = bedrock_ratio("limestone", "Cretaceous").median, record.loc[66:143].median()
    print(
        f"\nCretaceous limestone {modelled:.5f}, its seawater {marine:.5f} (target: within 0.0005)"
    )


def report_world_map(rows=1_200_000):
    path = DATA / "geology" / "chorlton_world.gpkg"
    spec = GeologySpec(
        path=path, lithology=("lith", "name"), min_age="best_age_top", max_age="best_age_bottom"
    )
    world = pyogrio.read_dataframe(path).to_crs("ESRI:54012")
    problems = model_units(world, spec)["problem"].replace("", "modelled")
    print("\nChorlton's world map, % of area")
    print((100 * world.area.groupby(problems).sum() / world.area.sum()).round(2).to_string())

    random = np.random.default_rng(0)
    levels = (
        ["su", "ss", "sm", "sc", "mt", *IGNEOUS],
        ["__", "sh", "ss", "mx"],
        ["__", "vr", "ev"],
    )
    codes = ["".join(code) for code in itertools.product(*levels)]
    many = world[[spec.min_age, spec.max_age]].sample(rows, replace=True, random_state=0)
    many = many.assign(lith=random.choice(codes, rows), name="")
    start = time.process_time()
    model_units(many, spec)
    seconds = time.process_time() - start
    print(
        f"\n{rows:,} simulated units of {len(many.drop_duplicates()):,} kinds: {seconds:.1f} CPU s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    write = parser.parse_args().write
    georoc = read_rocks(DATA / "bedrock" / "georoc_whole_rocks.csv")
    if write:
        write_table(calibrate(georoc), PARAMETERS)
    report_held_out(georoc)
    report_limestone()
    report_world_map()
