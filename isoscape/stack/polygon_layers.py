"""A column of a polygon layer as a covariate: numbers as amounts, and names as classes."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from isoscape.bedrock.map_ages import cell_texts
from isoscape.degrees import Bounds, with_margin
from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.grid import Grid
from isoscape.rasters.features import read_column, read_features
from isoscape.recipe import CovariateSpec, Recipe
from isoscape.runtime.storage.memory import Input
from isoscape.stack.assembly import fill_distance, margin_km, rescaled, transformed
from isoscape.stack.layers import Sampled
from isoscape.stack.warp.cells import Layer
from isoscape.stack.warp.shores import Shores
from isoscape.tables import label_key, spelt_alike
from isoscape.tables.cells import column_numbers

_LARGEST_CODE = 2**24
"""Polygons burn float32, which holds whole numbers up to this."""
_CODES_FOR_NO_DATA = (-9999, -999, -32768, -99999)


class PolygonLayer(NamedTuple):
    """`classes` has each code's name, and is None for amounts."""

    layer: Layer
    classes: dict[int, str] | None


def polygon_layer(name: str, recipe: Recipe, grid: Grid, patches: Sequence[Bounds]) -> PolygonLayer:
    """Each cell takes the value of the polygon at its centre."""
    spec, key = recipe.covariates[name], f"covariates.{name}"
    path, column = cast(Input, spec.path), str(spec.column)
    fill_km = fill_distance(key, recipe, spec.fill_km, grid)
    wider = with_margin(grid.coverage(recipe.region.bounds), margin_km(recipe, grid, fill_km))
    features = read_features(
        key, path, wider, layer=spec.layer, crs=spec.crs, columns=[column], patches=patches
    )
    polygons = features.on_grid(grid, wider)
    if not len(polygons.features) and not patches:
        raise IsoscapeError(f"{key}: {path} has no polygon in the region; check its crs.")
    # From the whole file, so that a class has the same code in every region and at far sites.
    texts = cell_texts(read_column(key, path, column, spec.layer)).drop_duplicates()
    values, classes = _values(f"{key}: {path}, column {column!r},", texts[texts != ""], spec)
    burnt = cell_texts(features.attributes[column]).map(values).to_numpy(float)
    source = polygons.burning(burnt)
    layer = Sampled(name, source, "nearest", fill_km, Shores(source))
    return PolygonLayer(transformed(rescaled(layer, spec), spec), classes)


def _values(
    where: str, texts: pd.Series, spec: CovariateSpec
) -> tuple[dict[str, float], dict[int, str] | None]:
    """The value that each text stands for, and the names of the classes if they are that."""
    found = column_numbers(texts, {"."})
    numbers = pd.Series([found[text] for text in texts], texts, float)
    numbers = numbers[
        ~numbers.isin(np.atleast_1d(spec.nodata).tolist() if spec.nodata is not None else [])
    ]
    words = numbers.index[numbers.isna()]
    if numbers.empty:
        raise IsoscapeError(f"{where} is empty; name another.")
    if spec.categorical or (spec.categorical is None and len(words) == len(numbers)):
        if spec.transform or spec.scale is not None or spec.offset is not None:
            raise IsoscapeError(f"{where} holds classes, which take no scale, offset or transform.")
        return _classes(numbers)
    if len(words):
        raise IsoscapeError(
            f"{where} has the text {words[0]!r} among its numbers; correct it, or add "
            "categorical = true if they are all names of classes."
        )
    for code in numbers[numbers.isin(_CODES_FOR_NO_DATA)]:
        raise IsoscapeError(
            f"{where} holds {code:g}; if that means no data, add nodata = {code:g}."
        )
    if spec.categorical is None and (numbers % 1 == 0).all():
        warnings.warn(
            f"{where} holds whole numbers, which are taken as amounts; set categorical in the "
            "recipe, to true if they are codes or else to false.",
            IsoscapeWarning,
            stacklevel=1,
        )
    return numbers.to_dict(), None


def _classes(numbers: pd.Series) -> tuple[dict[str, float], dict[int, str]]:
    """Whole numbers are their own codes. Names are numbered from 1, in alphabetical order."""
    if ((numbers % 1 == 0) & (numbers.abs() < _LARGEST_CODE)).all():
        return numbers.to_dict(), {int(code): text for text, code in numbers.items()}
    names = spelt_alike(numbers.index.to_series())
    codes = {name: code for code, name in enumerate(sorted({*names}, key=label_key), start=1)}
    return names.map(codes).to_dict(), {code: name for name, code in codes.items()}
