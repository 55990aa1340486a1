"""How the builds of earlier releases differ, so that they open with the same values.

Release 0.1.0 wrote format 1 of `model.npz` and `item.json`, and release 0.2.0 format 2. Neither
stored the isotope, which was always the default one. Which files of an old folder a job may replace
is the affair of `runtime.output.record`, as for every job.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from isoscape.errors import IsoscapeError
from isoscape.formats.layout import METRICS, MODEL, SITES
from isoscape.formats.manifest import read_json
from isoscape.isotopes import DEFAULT, Stated
from isoscape.runtime.files import JSON_DAMAGE
from isoscape.runtime.storage.addresses import Location
from isoscape.runtime.storage.copies import on_disk

_TINY = 1e-9


@dataclass(frozen=True)
class Margins:
    """Format 1's calibration: by nominal level, where the forest is read and what is added."""

    nominal: tuple[float, ...]
    raw: tuple[float, ...]
    smallest_sd: float
    """No interval is narrower than that of a normal with this SD, even where all trees agree."""
    margins: tuple[float, ...] = ()

    def raw_levels(self, levels: Sequence[float]) -> np.ndarray:
        """The forest's levels that `widen` needs for these nominal ones."""
        return np.interp([*levels, 0.5], self.nominal, self.raw).clip(0, 1)

    def widen(self, raw: np.ndarray, levels: Sequence[float], km: np.ndarray) -> np.ndarray:
        """The (level, cell) quantiles, from the forest's at `raw_levels`, whatever the distance."""
        quantiles, median, scores = raw[:-1], raw[-1], _normal_scores(levels)
        if self.margins:
            quantiles += np.interp(scores, _normal_scores(self.nominal), self.margins)[:, None]
        if self.smallest_sd:
            for row, score in zip(quantiles, scores, strict=True):
                outermost = np.maximum if score > 0 else np.minimum
                outermost(row, median + score * self.smallest_sd, out=row)
        return quantiles


class SideFiles(NamedTuple):
    """What format 2 keeps in the model's file, and format 1 in the files beside it."""

    covariates: pd.DataFrame
    held_out: pd.DataFrame
    metrics: dict[str, Any]
    threshold: float
    """Of the area of applicability."""
    folds: str


def stored_isotope(stored: Mapping[str, Any]) -> Stated | None:
    """The isotope that a stored recipe or a model's header names."""
    return stored.get("isotope", DEFAULT.name)


def has_margins(calibration: Mapping[str, Any]) -> bool:
    """Whether a stored calibration is that of format 1."""
    return "nominal" in calibration


def with_credits(sites: pd.DataFrame, recipe: Mapping[str, Any]) -> pd.DataFrame:
    """Format 1 had one table of samples, and kept its credit in the recipe."""
    if "credit" in sites:
        return sites
    table = recipe.get("samples", {})
    return sites.assign(survey=table.get("path"), credit=table.get("credit"))


def read_side_files(model: Location) -> SideFiles:
    """That of a model in format 1, whose file holds only the forest."""
    if model.name != MODEL or not (table := model.parent / SITES).exists():
        raise IsoscapeError(
            f"{model} holds a forest without its validation; open it with Forest.load, or give "
            "the whole folder of its build."
        )
    metrics = read_json(model.parent / METRICS)
    try:
        sites = pd.read_csv(on_disk(table), engine="python")
        columns = list(sites)
        inputs = columns[columns.index("filled_km") + 1 : columns.index("random_fold")]
        return SideFiles(
            sites[inputs].astype(np.float32),
            sites.loc[:, "random_fold":],
            metrics,
            metrics["applicability"]["threshold"],
            "blocks" if metrics["spatial"]["folds"]["method"] == "blocks" else "knndm",
        )
    except JSON_DAMAGE:
        raise other_sites(model) from None


def other_sites(model: Location) -> IsoscapeError:
    """The error for a table that cannot be the one that a model was fitted on."""
    return IsoscapeError(
        f"{model.parent / SITES} is not as the build of {model.name} wrote it; restore it, or "
        "build again."
    )


def _normal_scores(levels: ArrayLike) -> np.ndarray:
    from scipy.special import ndtri

    return ndtri(np.clip(np.asarray(levels, float), _TINY, 1 - _TINY))
