"""Builds in memory and in object storage, against an S3 server on loopback.

`cluster` builds Western Europe locally, and into a bucket with a scheduler and two workers that
see no file of the driver's. `site` counts what `local` fetches of a finished build for one site.
`memory` builds from a lazy Dataset, and from one with ten times the cells.

    python -m benchmarks.speed.cloud cluster | site BUILD | memory
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import isoscape
from benchmarks.processes import SHARED, measure
from isoscape.runtime.storage import buckets
from tests.mirror import standing_in
from tests.store import (
    WITHOUT_OWN_ACCOUNT,
    Store,
    blind_to,
    running_store,
    scheduler_process,
    worker_process,
)

RECIPE = SHARED / "recipes/western-europe.toml"
ROUNDS = 5
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def seconds_of(*arguments: object) -> float:
    return measure(sys.executable, "-m", "isoscape", *arguments, **QUIET).cpu


def cluster(store: Store, folder: Path) -> None:
    """The server's own time is left out, since it stands for the cloud's."""
    bucket, hidden = store.new_bucket(), blind_to(SHARED / "data")
    seconds_of("build", RECIPE, "-o", folder / "local")
    with ExitStack() as started:
        scheduler = started.enter_context(scheduler_process(*hidden, **QUIET))
        apart = [*blind_to(folder), *hidden]
        workers = [
            started.enter_context(worker_process(scheduler.address, *apart, **QUIET))
            for _ in range(2)
        ]
        processes = [psutil.Process(it.pid) for it in (scheduler, *workers)]

        def spent() -> np.ndarray:
            return np.array([sum(it.cpu_times()[:2]) for it in processes])

        time.sleep(15)
        print(f"Starting dask took {spent().sum():.1f} CPU s.")
        for number in range(ROUNDS):
            local = seconds_of("build", RECIPE, "-o", folder / "local", "--overwrite")
            before, output = spent(), f"{bucket}/{number}"
            store.asked.clear()
            driver = seconds_of("build", RECIPE, "-o", output, "--scheduler", scheduler.address)
            scheduling, *working = spent() - before
            total = driver + scheduling + sum(working)
            print(
                f"Build {number + 1}: local {local:.1f} s; bucket {total:.1f} s (driver "
                f"{driver:.1f}, scheduler {scheduling:.1f}, workers {sum(working):.1f}), "
                f"{total / local:.2f} times, in {len(store.asked)} requests"
            )
    is_same = isoscape.open_maps(output).equals(isoscape.open_maps(folder / "local"))
    print("The maps are", "equal." if is_same else "NOT EQUAL.")


def site(store: Store, folder: Path, build: str) -> None:
    """The build is copied file by file, which costs more requests than one that was built there."""
    address = isoscape.Address(f"{store.new_bucket()}/map")
    for file in Path(build).iterdir():
        buckets.upload(file, address / file.name)
    places = {
        "Stonehenge": (-1.83, 51.18),
        "Cahokia": (-90.06, 38.66),
        "Mapungubwe": (29.39, -22.19),
        "Ötzi": (10.84, 46.78),
        "Anyang": (114.31, 36.13),
    }
    for name, (lon, lat) in places.items():
        pd.DataFrame({"id": [name], "lon": lon, "lat": lat}).to_csv(table := folder / "site.csv")
        store.asked.clear()
        seconds = seconds_of("local", address, table, "-o", folder / name)
        megabytes = sum(it.sent for it in store.asked) / 1e6
        print(f"{name}: {megabytes:.1f} MB in {len(store.asked)} requests, {seconds:.1f} CPU s")


def memory(store: Store, folder: Path, side: str = "") -> None:
    """Six simulated layers that are computed as they are read."""
    if not side:
        for each in ("2000", "6325", "20000"):
            subprocess.run(
                [sys.executable, "-m", "benchmarks.speed.cloud", "memory", each], check=True
            )
        return
    import dask.array as da
    import geopandas
    import xarray as xr

    warnings.simplefilter("ignore", da.PerformanceWarning)
    steps = np.linspace(0, 10, int(side))
    x, y = da.from_array(steps, 1024)[None], da.from_array(steps, 1024)[:, None]
    waves = {f"wave{it}": np.sin(it * x) + np.cos(y / it) for it in range(1, 7)}
    layers = xr.Dataset(
        {name: (("lat", "lon"), it.astype(np.float32)) for name, it in waves.items()},
        {"lat": steps, "lon": steps},
    )
    lon, lat = np.random.default_rng(0).uniform(1, 9, (2, 300))
    samples = geopandas.GeoDataFrame(
        {"sr87_sr86": 0.71 + 0.002 * np.sin(lon)},
        geometry=geopandas.points_from_xy(lon, lat),
        crs=4326,
    )
    region = {"bounds": [0, 0, 10, 10], "resolution": 1_110_000 / int(side)}
    recipe = isoscape.Recipe(region=region, samples=samples, covariates=layers, model={"trees": 50})
    cells = isoscape.build(recipe, folder / "map", workers=2).metrics["map"]["cells"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{cells:,} cells from {layers.nbytes / 1e9:.2f} GB of layers: peak {peak:.2f} GiB")


if __name__ == "__main__":
    os.environ |= WITHOUT_OWN_ACCOUNT
    with ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory()))
        held.enter_context(standing_in(scratch / "cache")).serve_shared(SHARED)
        server = held.enter_context(running_store())
        os.environ |= server.environment | {"TMPDIR": str(scratch)}
        {"cluster": cluster, "site": site, "memory": memory}[sys.argv[1]](
            server, scratch, *sys.argv[2:]
        )
