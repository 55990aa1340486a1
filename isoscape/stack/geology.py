"""A geological map as bedrock layers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from isoscape import bedrock
from isoscape.bedrock.units import UNRECOGNISED_AGE, check_age_unit
from isoscape.degrees import Bounds, with_margin
from isoscape.errors import IsoscapeError
from isoscape.grid import Grid
from isoscape.rasters.features import Features, read_features
from isoscape.rasters.polygons import Polygons
from isoscape.recipe import GeologySpec
from isoscape.stack.layers import Lookup, Sampled
from isoscape.stack.warp.cells import Layer

UNMODELLED_COLUMNS = ["problem", "description", "units", "area_km2"]


@dataclass(frozen=True, eq=False)
class Geology:
    """The bedrock layers, the map's outline, and the units that the model could not use."""

    layers: list[Layer]
    outline: Polygons
    unmodelled: pd.DataFrame


class GeologyError(IsoscapeError):
    """A geological map that gives a stack nothing to use."""


def read_geology(
    spec: GeologySpec,
    grid: Grid,
    bounds: Bounds,
    fill_km: float,
    margin_km: float,
    patches: Sequence[Bounds] = (),
) -> Geology:
    """Model the units within `margin_km` of the bounds. One that cannot be modelled is a gap."""
    wider = with_margin(bounds, margin_km)
    features = read_features(
        "geology",
        spec.path,
        wider,
        layer=spec.layer,
        crs=spec.crs,
        columns=spec.columns,
        patches=patches,
    )
    outline = features.on_grid(grid, wider)
    if not len(outline.features):
        raise IsoscapeError(f"geology: {spec.path} has no unit in the region.")
    if not spec.catalogue:
        check_age_unit(f"geology: {spec.path}", features.attributes, spec)
    units = bedrock.model_units(features.attributes, spec)
    unread = units["problem"] == UNRECOGNISED_AGE
    units.loc[unread, "description"] += _quoted_ages(features.attributes[unread], spec)
    usable = (units["problem"] == "").to_numpy()
    if not usable.any():
        first = units.iloc[0]
        raise IsoscapeError(
            f"geology: no unit of {spec.path} can be modelled ({first['problem']}: "
            f"{first['description']!r}); check the columns of lithology and of ages, in Ma."
        )
    numbered = outline.burning(np.where(usable, np.arange(len(units)), np.nan))
    numbers = Sampled("geological unit", numbered, "nearest", fill_km)
    layers: list[Layer] = [
        Lookup(name, numbers, np.append(units[name], np.nan).astype(np.float32))
        for name in bedrock.LAYERS
    ]
    return Geology(layers, outline, _unmodelled(features, units, np.flatnonzero(~usable), bounds))


def _quoted_ages(attributes: pd.DataFrame, spec: GeologySpec) -> pd.Series:
    names = list(dict.fromkeys(filter(None, (spec.min_age, spec.max_age, spec.age))))
    rows = attributes[names].itertuples(index=False)
    texts = [", ".join(str(it) for it in row if pd.notna(it) and it != "") for row in rows]
    return pd.Series([f" (age {text})" for text in texts], attributes.index, str)


def _unmodelled(
    features: Features, units: pd.DataFrame, rows: np.ndarray, bounds: Bounds
) -> pd.DataFrame:
    listed = units.iloc[rows].assign(units=1, area_km2=features.areas_km2(rows, bounds))
    inside = listed.loc[listed["area_km2"] > 0, UNMODELLED_COLUMNS]
    totals = inside.groupby(["problem", "description"], as_index=False).sum()
    return totals.sort_values("area_km2", ascending=False, ignore_index=True)
