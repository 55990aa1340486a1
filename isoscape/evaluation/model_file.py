"""A whole model in `model.npz`: the forest's arrays, and what validation found as JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.evaluation.applicability import Applicability
from isoscape.evaluation.training import Trained
from isoscape.forest import storage
from isoscape.forest.model import Forest
from isoscape.runtime.manifest import unchanged

_DAMAGE = (OSError, ValueError, LookupError, TypeError)


def write_model(path: Path, trained: Trained, about: Mapping[str, Any], *, overwrite: bool) -> None:
    """Store a trained forest. `about` has the model's `parameters`, `inputs` and `labels`."""
    content = {
        **about,
        "held_out": trained.held_out.to_dict("list"),
        "index": {
            "values": trained.held_out.index.tolist(),
            "names": [*trained.held_out.index.names],
        },
        "metrics": trained.metrics,
        "applicability": trained.applicability.to_lists(),
    }
    validation = np.frombuffer(json.dumps(content, default=str).encode(), np.uint8)
    arrays = storage.to_arrays(trained.forest) | {"validation": validation}
    storage.write(path, arrays, _from_arrays, overwrite=overwrite)


def read_model(path: Path) -> tuple[Trained, dict[str, Any]]:
    """What `write_model` stored, from that file or from a build's folder."""
    is_build, path = path.is_dir(), storage.locate(path)
    with unchanged([path]):
        forest, trained, about = storage.read(path, _from_arrays)
        if trained is None:
            return _from_format_1_build(path, forest)
        if is_build and (metrics := path.with_name("metrics.json")).exists():
            trained = replace(trained, metrics=_read_json(metrics))
    return trained, about


def _from_arrays(arrays: Mapping[str, np.ndarray]) -> tuple[Forest, Trained | None, dict]:
    forest = Forest(**vars(storage.from_arrays(arrays)))
    if "validation" not in arrays:
        return forest, None, {}
    content = json.loads(arrays["validation"].tobytes())
    applicability = Applicability.from_lists(content["applicability"])
    rows, names = content["index"]["values"], content["index"]["names"]
    index = (
        pd.MultiIndex.from_tuples(rows, names=names) if names[1:] else pd.Index(rows, name=names[0])
    )
    held_out = pd.DataFrame(content["held_out"], index)
    trained = Trained(forest, held_out, content["metrics"], applicability)
    return forest, trained, {key: content[key] for key in ("parameters", "inputs", "labels")}


def _from_format_1_build(path: Path, forest: Forest) -> tuple[Trained, dict[str, Any]]:
    """Format 1 holds only the forest. The files beside it have what the rest was made of."""
    table = path.with_name("sites.csv")
    if path.name != storage.FILE_NAME or not table.exists():
        raise IsoscapeError(
            f"{path} holds a forest without its validation; open it with Forest.load, or give "
            "the whole folder of its build."
        )
    metrics = _read_json(path.with_name("metrics.json"))
    try:
        sites = pd.read_csv(table, engine="python")
        columns = list(sites)
        inputs = columns[columns.index("filled_km") + 1 : columns.index("random_fold")]
        applicability = Applicability.fit(
            sites[inputs].astype(np.float32),
            dict(zip(forest.covariates, forest.importance, strict=True)),
            sites["spatial_fold"].to_numpy(),
            forest.classes,
        )
        if not np.isclose(applicability.threshold, metrics["applicability"]["threshold"], 1e-4):
            raise ValueError("other sites")
        blocks = metrics["spatial"]["folds"]["method"] == "blocks"
    except _DAMAGE:
        raise IsoscapeError(
            f"{table} is not as the build of {path.name} wrote it; restore it, or build again."
        ) from None
    parameters = asdict(forest.settings) | {
        "categorical": list(forest.classes),
        "select": "none" if len(inputs) == len(forest.covariates) else "vsurf",
        "folds": "blocks" if blocks else "knndm",
    }
    trained = Trained(forest, sites.loc[:, "random_fold":], metrics, applicability)
    return trained, {"parameters": parameters, "inputs": inputs, "labels": {}}


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except _DAMAGE:
        raise IsoscapeError(f"{path} is missing or damaged; restore it, or build again.") from None
