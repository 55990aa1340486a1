"""The prediction kernel beside the libraries: CPU microseconds per cell, on one core.

    python -m benchmarks.speed.forest [TREES ...]

Both sides give the mean and five quantiles of the same fitted forest. Ours is timed from an
xarray Dataset to the six maps, all preparation included, and with calibration and each cell's
distance from the sites, which the libraries do not give. ranger, which grows its own forest with
its defaults, is timed where R has it. Intel's oneDAL, which gives only the mean, is timed where
daal4py and treelite are installed. "Rows" are the same cells as a table in no order, through
`Model.predict`. For AVX2, set NUMBA_CPU_NAME=haswell and NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.ensemble import RandomForestRegressor

import isoscape
from benchmarks.processes import SHARED
from isoscape import Model
from isoscape.distribution.maps import LEVELS
from isoscape.forest.fitting import ForestSettings, fit_estimator, standardise
from isoscape.nearest import directions

RECIPE = SHARED / "recipes/western-europe.toml"
SIDE, SITES = 512, 1400
LIBRARY_ROWS = 40
"""The libraries are timed on so many rows of the window: one batch of 20,480 cells."""

RANGER = """
a <- commandArgs(TRUE); sites <- read.csv(a[1]); cells <- read.csv(a[2])
f <- ranger::ranger(ratio ~ ., sites, num.trees = as.integer(a[3]), quantreg = TRUE)
t <- system.time({
  predict(f, cells, num.threads = 1)
  predict(f, cells, type = "quantiles", quantiles = c(.025, .159, .5, .841, .975), num.threads = 1)
})
cat("\n", (t[[1]] + t[[2]]) / nrow(cells) * 1e6)
"""


@dataclass
class Case:
    name: str
    window: xr.Dataset
    sites: pd.DataFrame
    ratios: np.ndarray
    categorical: tuple[str, ...] = ()
    places: np.ndarray | None = None


def real(recipe: Path = RECIPE) -> Case:
    """Central France, all land, where the sites are densest and the trees deepest."""
    inputs = isoscape.gather(recipe)
    row, column = (int(it[0]) for it in inputs.stack.grid.from_lonlat(np.r_[0.0], np.r_[49.0]))
    window = inputs.stack.dataset().isel(y=slice(row, row + SIDE), x=slice(column, column + SIDE))
    sites, ratios = inputs.sites[list(inputs.covariates)], inputs.sites["sr87_sr86"].to_numpy()
    places = directions(inputs.sites["lon"], inputs.sites["lat"])
    return Case("Western Europe", window.compute(), sites, ratios, inputs.categorical, places)


def simulated(name: str, exponents: list[float]) -> Case:
    """Fields of 2,048 km whose power falls as frequency ** -exponent, right down to 1 km."""
    random, size = np.random.default_rng(0), 4 * SIDE
    frequency = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size))
    frequency[0, 0] = np.inf
    layers = {}
    for index, exponent in enumerate(exponents):
        spectrum = np.fft.rfft2(random.normal(size=(size, size))) * frequency ** (-exponent / 2)
        field = np.fft.irfft2(spectrum)
        layers[f"field{index}"] = (field / field.std()).astype(np.float32)
    rows, columns = random.integers(0, size, (2, SITES))
    sites = pd.DataFrame({name: layer[rows, columns] for name, layer in layers.items()})
    signal = sites.to_numpy() @ np.linspace(1, 0.2, len(layers))
    ratios = 0.707 + 0.003 * np.exp(0.5 * signal / signal.std() + random.normal(0, 0.3, SITES))
    window = xr.Dataset({name: (("y", "x"), it[:SIDE, :SIDE]) for name, it in layers.items()})
    return Case(name, window, sites, ratios)


def microseconds(job, cells: int):
    """The best of three runs, and the job's result."""
    times = []
    for _ in range(3):
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return min(times) / cells * 1e6, result


def ranger(case: Case, cells: pd.DataFrame, trees: int) -> str:
    if not shutil.which("Rscript"):
        return "no R"
    with tempfile.TemporaryDirectory() as folder:
        case.sites.assign(ratio=case.ratios).to_csv(f"{folder}/sites.csv", index=False)
        cells[:5000].to_csv(f"{folder}/cells.csv", index=False)
        Path(folder, "time.R").write_text(RANGER)
        command = ["Rscript", "time.R", "sites.csv", "cells.csv", str(trees)]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return "no ranger" if run.returncode else f"{float(run.stdout.split()[-1]):.0f}"


def onedal(library: RandomForestRegressor) -> Callable[[np.ndarray], np.ndarray] | None:
    try:
        import daal4py
        import treelite
    except ImportError:
        return None
    daal4py.daalinit(1)
    plain = RandomForestRegressor()
    vars(plain).update(deepcopy(vars(library)))
    # daal4py makes each threshold the float32 below its nearest one, so a cell that lies on a
    # threshold, as whole numbers do, would go right. From the float32 above, it gets the right one.
    for thresholds in (member.tree_.threshold for member in plain.estimators_):
        nearest = thresholds.astype(np.float32)
        thresholds[:] = np.where(nearest > thresholds, nearest, np.nextafter(nearest, np.inf))
    return daal4py.mb.convert_model(treelite.sklearn.import_model(plain)).predict


def compare(case: Case, trees: int) -> dict[str, object]:
    settings = ForestSettings(trees)
    model = Model(trees, categorical=case.categorical).fit(case.sites, case.ratios)
    forest = replace(model.forest_, sites=case.places)
    library = fit_estimator(forest.features(case.sites), case.ratios, settings)
    part = {"y": slice(SIDE // 2, SIDE // 2 + LIBRARY_ROWS)}
    cells = case.window.isel(part).to_dataframe(["y", "x"])[list(forest.covariates)].dropna()
    features = np.ascontiguousarray(forest.features(cells))
    theirs, (mean, quantiles) = microseconds(
        lambda: (
            RandomForestRegressor.predict(library, features),
            library.predict(features, list(LEVELS)),
        ),
        len(features),
    )
    land = int(case.window.to_dataarray().notnull().all("variable").sum())
    ours = microseconds(lambda: forest.predict(case.window), land)[0]
    maps = replace(forest, calibration=None).predict(case.window)
    found = maps.isel(part).to_dataframe(["y", "x"]).dropna()[["mean", "lower95", "upper95"]]
    _, centre, scale = standardise(case.ratios)
    expected = np.column_stack([mean, quantiles[:, [0, -1]]]) * scale + centre
    table = case.window.to_dataframe()[list(forest.covariates)].dropna()
    table = table.sample(len(features), random_state=0)
    by_row, means = microseconds(lambda: model.predict(table), len(table))
    row = {
        "stack": case.name,
        "trees": trees,
        "ranger": ranger(case, cells, trees),
        "libraries": f"{theirs:.1f}",
        "isoscape": f"{ours:.2f}",
        "times faster": f"{theirs / ours:.1f}",
        "largest difference": f"{np.abs(found.to_numpy() - expected).max():.0e}",
        "isoscape, rows": f"{by_row:.2f}",
    }
    if peer := onedal(library):
        shuffled = np.ascontiguousarray(forest.features(table))
        on_map = microseconds(lambda: peer(features), len(features))[0]
        on_rows, theirs = microseconds(lambda: peer(shuffled), len(table))
        row["oneDAL differs by"] = f"{np.abs(theirs.ravel() * scale + centre - means).max():.0e}"
        row["oneDAL (times)"] = f"{on_map:.1f} ({on_map / ours:.1f})"
        row["oneDAL, rows (times)"] = f"{on_rows:.1f} ({on_rows / by_row:.1f})"
    return row


def cases() -> list[Case]:
    return [
        real(),
        simulated("simulated, rough at 1 km", [3] * 12),
        simulated("simulated, 8 of 12 white noise", [3] * 4 + [0] * 8),
        simulated("simulated, all white noise", [0] * 12),
    ]


if __name__ == "__main__":
    counts = [int(it) for it in sys.argv[1:]] or [500, 3000]
    rows = [compare(case, trees) for case in cases() for trees in counts]
    print(pd.DataFrame(rows).to_string(index=False))
