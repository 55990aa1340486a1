"""Time assignment beside a direct `scipy.stats.norm` baseline, in CPU seconds on one thread.

python -m benchmarks.speed.assignment alaska          # the 1,133 tusk values
python -m benchmarks.speed.assignment europe [BUILD]  # 100 specimens; builds the map if need be
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from scipy import stats

import isoscape
from benchmarks.processes import SHARED
from isoscape import assignment

ALASKA = SHARED / "data/isoscapes"


def timed(work, *arguments, **options):
    start = time.process_time()
    result = work(*arguments, **options)
    return time.process_time() - start, result


def scipy_posteriors(mean_file, sd_file, ratios):
    """What a user would write, at its fastest: valid cells only, no areas, no errors, no logs."""
    with rasterio.open(mean_file) as mean, rasterio.open(sd_file) as sd:
        means, sds = (it.read(1, masked=True).compressed().astype(float) for it in (mean, sd))
    for ratio in ratios:
        densities = stats.norm.pdf(ratio, means, sds)
        yield densities / densities.sum()


def scipy_cuts(posteriors):
    for posterior in posteriors:
        falling = np.sort(posterior)[::-1]
        yield falling[np.searchsorted(falling.cumsum(), 0.9)], falling[len(falling) // 10]


def our_posteriors(maps, specimens):
    landscape = assignment.open_landscape(*maps)
    for specimen in specimens:
        yield [values for _, values in assignment.Posterior(landscape, specimen).probabilities()]


def our_regions(maps, specimens):
    landscape = assignment.open_landscape(*maps)
    for specimen in specimens:
        posterior = assignment.Posterior(landscape, specimen)
        yield posterior.region(0.9, "probability"), posterior.region(0.1, "area")


def drain(results):
    return sum(1 for _ in results)


def compare(rasters, table, build=None):
    specimens = assignment.read_specimens(table).used
    ratios = [specimen.values["sr87_sr86"] for specimen in specimens]
    columns = {
        "scipy": (
            lambda: drain(scipy_posteriors(*rasters, ratios)),
            lambda: drain(scipy_cuts(scipy_posteriors(*rasters, ratios))),
        )
    }
    for name, maps in {"normal": rasters, **({"forest": [build]} if build else {})}.items():
        drain(our_regions(maps, specimens[:1]))
        columns[name] = (
            lambda maps=maps: drain(our_posteriors(maps, specimens)),
            lambda maps=maps: drain(our_regions(maps, specimens)),
        )
    seconds = {
        name: [min(timed(work)[0] for _ in range(1 if build else 3)) for work in works]
        for name, works in columns.items()
    }
    print(f"{len(specimens):,} specimens, CPU seconds, reading included")
    print(pd.DataFrame(seconds, ["posteriors", "and both regions"]).round(2).to_string())


def alaska():
    mean, sd, tusk = ALASKA / "rf_AK.tif", ALASKA / "srsd.tif", ALASKA / "isotope_data.csv"
    compare((mean, sd), tusk)
    theirs = json.loads((SHARED / "reference/isoscape/assignR/summary.json").read_text())
    each = theirs["cpu_seconds"]
    fastest, large = each["pd_per_sample_in_call_of_3"], each["pd_per_sample_in_call_of_300"]
    regions = each["qtl_area_per_sample"] + each["qtl_prob_per_sample"]
    print(
        f"assignR, quoted and times 1,133: posteriors {1133 * fastest:.1f} s in calls of 3 and "
        f"{1133 * large:.1f} s in calls of 300; both regions {1133 * regions:.1f} s more"
    )


def europe(build=None):
    with tempfile.TemporaryDirectory() as scratch:
        if build is None:
            isoscape.build(SHARED / "recipes/western-europe.toml", build := scratch)
        build = Path(build)
        table = pd.read_csv(build / "sites.csv").sample(100, random_state=0)[["sr87_sr86"]]
        compare((build / "mean.tif", build / "sd.tif"), table, build)


if __name__ == "__main__":
    command, *arguments = sys.argv[1:] or ["alaska"]
    {"alaska": alaska, "europe": europe}[command](*arguments)
