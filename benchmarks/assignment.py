"""Time assignment beside a direct `scipy.stats.norm` baseline, in CPU seconds on one thread.

python -m benchmarks.assignment alaska          # the 1,133 tusk values
python -m benchmarks.assignment europe [BUILD]  # 100 specimens at 1 km; builds the map if need be
python -m benchmarks.assignment world           # a simulated 1 km world; needs 10 GB of disk
"""

import json
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from scipy import stats

import isoscape
from isoscape import assignment
from isoscape.distribution.cells import STORED_LEVELS, encode
from isoscape.export.cog import TILE, write_cog
from isoscape.isotopes import STRONTIUM
from isoscape.mapping.raster_sets import distribution_bands

SHARED = Path(__file__).resolve().parents[2] / "shared"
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


def measured_job(source, table, options):
    with tempfile.TemporaryDirectory() as folder:
        seconds, result = timed(isoscape.assign, source, table, folder, **options)
        size = sum(path.stat().st_size for path in Path(folder).rglob("*"))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**30
    return (
        f"{result.landscape.count:,} cells, {seconds:.1f} CPU s, peak {peak:.2f} GiB, "
        f"{size / 1e6:,.0f} MB written"
    )


def in_new_process(work, *arguments):
    """So that the peak of memory is that of the one job. Linux hands a peak on through exec."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(work, *arguments).result()


def whole_job(label, source, table, **options):
    print(f"{label}: {in_new_process(measured_job, source, table, options)}", flush=True)


def alaska():
    mean, sd, tusk = ALASKA / "rf_AK.tif", ALASKA / "srsd.tif", ALASKA / "isotope_data.csv"
    whole_job("assign, every file", mean, tusk, sd=sd)
    whole_job("assign, --maps 0", mean, tusk, sd=sd, maps=0)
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
            in_new_process(build_europe, build := scratch)
        build = Path(build)
        sites = pd.read_csv(build / "sites.csv").sample(100, random_state=0)
        table = sites[["sr87_sr86", "lon", "lat"]].assign(sd=0.0001)
        whole_job("assign, every file, 100 find sites (target: 2 GiB)", build, table)
        compare((build / "mean.tif", build / "sd.tif"), table[["sr87_sr86"]], build)


def build_europe(folder):
    isoscape.build(SHARED / "recipes/western-europe.toml", folder)


def simulate_world(folder):
    """Smooth, simulated quantiles over a band of as many cells as the world has land."""
    grid = isoscape.Grid.from_bounds((-180, -90, 180, 90))
    steps = np.exp(stats.norm.ppf(STORED_LEVELS))[:, None]

    def blocks():
        for window in grid.windows(TILE):
            if 4096 <= window.row_off < 12288 and 8192 <= window.col_off < 25088:
                rows, columns = np.mgrid[window.toslices()].reshape(2, -1)
                level = 0.711 + 0.004 * np.sin(rows / 170) * np.cos(columns / 230)
                yield window, encode(level + 0.001 * steps, STRONTIUM)

    write_cog(Path(folder, "distribution.tif"), grid, blocks(), distribution_bands(STRONTIUM))


def world():
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(simulate_world, folder)
        table = pd.DataFrame({"sr87_sr86": [0.709, 0.714], "lon": 10, "lat": 20})
        whole_job("assign, 2 specimens on a simulated world", folder, table)


if __name__ == "__main__":
    command, *arguments = sys.argv[1:] or ["alaska"]
    {"alaska": alaska, "europe": europe, "world": world}[command](*arguments)
