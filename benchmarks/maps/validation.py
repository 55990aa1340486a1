"""What validation costs, and how it agrees with CAST and VSURF. Times are CPU seconds on one core.

    python -m benchmarks.maps.validation [references] [applicability]

R's times are those recorded with its results, on the same kind of machine.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window
from sklearn.neighbors import NearestNeighbors

import isoscape
from benchmarks.processes import SHARED
from isoscape.evaluation.applicability import Applicability
from isoscape.evaluation.folds import spatial_folds
from isoscape.evaluation.selection import vsurf
from isoscape.forest.cross_validation import random_folds
from isoscape.forest.fitting import ForestSettings, library_trees
from isoscape.forest.model import grow_forest

CAST, VSURF = SHARED / "reference/isoscape/CAST", SHARED / "reference/isoscape/VSURF"
WINDOWS = 40


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def references() -> None:
    matrix = pd.read_csv(SHARED / "data/samples/western_europe_matrix.csv")
    table, ratios = matrix.iloc[:, 3:], matrix["sr87_sr86"].to_numpy()

    theirs = json.loads((CAST / "aoa_summary.json").read_text())
    folds = pd.read_csv(CAST / "aoa_train.csv")["fold"].to_numpy()
    area = Applicability.fit(table[::2], dict.fromkeys(theirs["variables"], 1), folds)
    gaps = area.dissimilarity(table[1::2]) - pd.read_csv(CAST / "aoa_predicted.csv")["di"]
    print(f"Dissimilarity index: within {gaps.abs().max():.1e} of CAST's")
    print(f"Threshold: {area.threshold:.8f}; CAST {theirs['threshold']:.8f}")

    theirs = json.loads((CAST / "knndm_summary.json").read_text())
    ours, seconds = timed(spatial_folds, matrix, pd.read_csv(CAST / "knndm_prediction_points.csv"))
    print(f"kNNDM: W {ours.mismatch_km * 1000:.2f} m in {seconds:.1f} s; ", end="")
    print(f"CAST {theirs['w_m']:.2f} m in {theirs['cpu_seconds']:.1f} s")

    vsurf(table.iloc[:20, :2], ratios[:20])
    for theirs in json.loads((VSURF / "selection.json").read_text()):
        ours, seconds = timed(vsurf, table, ratios, seed=theirs["seed"])
        differing = sorted(set(ours.interpretation) ^ set(theirs["interpretation_set"]))
        print(
            f"VSURF, seed {theirs['seed']}: interpretation set of {len(ours.interpretation)}, "
            f"off by {differing}, in {seconds:.0f} s; R {theirs['cpu_seconds']['total']:.0f} s"
        )


def applicability() -> None:
    """On windows spread over the world's land, beside scikit-learn's search of the same space."""
    inputs = isoscape.gather(SHARED / "recipes/world.toml")
    sites, stack, classes = inputs.sites, inputs.stack, inputs.categorical
    table = sites[list(inputs.covariates)]
    forest = grow_forest(
        table, inputs.values.to_numpy(), classes, ForestSettings(50), None, library_trees
    )
    weights = dict(zip(forest.covariates, forest.importance, strict=True))
    area = Applicability.fit(table, weights, random_folds(len(sites), 0), classes)

    def expanded(frame: pd.DataFrame) -> pd.DataFrame:
        numbers = {(name, 0): frame[name] for name in table if name not in classes}
        dummies = {(name, it): frame[name] == it for name in classes for it in set(table[name])}
        return pd.DataFrame(numbers | dummies, dtype=float)

    factors = [weights[name] for name, _ in expanded(table)] / expanded(table).std()
    library = NearestNeighbors(n_neighbors=1).fit((expanded(table) * factors).to_numpy())
    rows = []
    for point in inputs.mapped_points.sample(WINDOWS, random_state=0).itertuples():
        at = stack.cells_at(point.lon, point.lat)
        window = Window(max(int(at.columns[0]) - 511, 0), max(int(at.rows[0]) - 63, 0), 512, 64)
        cells = next(stack.cells_in(window, masked=True))[1]
        if len(frame := pd.DataFrame(stack.values(cells, stack.names)).dropna()) < 1000:
            continue
        ours, seconds = timed(area.dissimilarity, {name: frame[name].to_numpy() for name in frame})
        (theirs, _), baseline = timed(library.kneighbors, (expanded(frame[::16]) * factors).values)
        gap = np.abs(ours[::16] - theirs[:, 0] / area.mean_distance).max()
        rows.append((len(frame), seconds, 16 * baseline, gap))
    cells, seconds, baseline, _ = np.sum(rows, axis=0)
    print(
        f"Dissimilarity from {len(sites):,} sites, {cells:,.0f} cells: {seconds / cells * 1e6:.2f} "
        f"microseconds a cell; scikit-learn {baseline / cells * 1e6:.2f}; "
        f"largest difference {max(row[-1] for row in rows):.0e}"
    )


if __name__ == "__main__":
    parts = {it.__name__: it for it in (references, applicability)}
    for name in sys.argv[1:] or parts:
        parts[name]()
