"""A user's table as the numbers that a model takes: its classes, and codes for their labels."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from isoscape.errors import IsoscapeError
from isoscape.tables import label_key, spelt_alike

Labels: TypeAlias = Mapping[str, Sequence[str]]
"""For each column of text, its labels in the order of their codes."""


def has_names(data: Any) -> bool:
    """Whether it is a DataFrame whose columns are named."""
    return isinstance(data, pd.DataFrame) and all(isinstance(name, str) for name in data)


def positional_names(count: int) -> list[str]:
    """What scikit-learn calls an array's columns."""
    return [f"x{position}" for position in range(count)]


def as_table(data: Any) -> pd.DataFrame:
    """A DataFrame with named columns. A GeoDataFrame's shapes are none of them."""
    if shapes := _geometry_columns(data):
        data = pd.DataFrame(data.drop(columns=shapes))
    if has_names(data):
        return data
    values = check_array(data, ensure_all_finite=False)
    index = data.index if isinstance(data, pd.DataFrame) else None
    return pd.DataFrame(values, index, positional_names(values.shape[1]))


def _geometry_columns(data: Any) -> list[str]:
    kinds = data.dtypes.items() if isinstance(data, pd.DataFrame) else ()
    return [name for name, kind in kinds if kind.name == "geometry"]


def class_columns(table: pd.DataFrame, categorical: Any) -> tuple[str, ...]:
    """Those that are named, numbered or masked, and those of categories or of text."""
    given = [categorical] if isinstance(categorical, str | int) else categorical
    given = [] if given is None else list(given)
    if given and all(isinstance(it, bool | np.bool_) for it in given):
        if len(given) != table.shape[1]:
            raise IsoscapeError(
                f"categorical is a mask of {len(given)} for {table.shape[1]} columns."
            )
        given = list(table.columns[given])
    known: Mapping[str | int, str] = dict(enumerate(table)) | {name: name for name in table}
    for name in given:
        if name not in known:
            raise IsoscapeError(
                f"categorical names {name!r}, but the columns are {', '.join(table)}."
            )
    evident = [
        name
        for name, column in table.items()
        if isinstance(column.dtype, pd.CategoricalDtype) or not _numbers(column).any()
    ]
    return tuple(dict.fromkeys([*(known[name] for name in given), *map(str, evident)]))


def labels_of(table: pd.DataFrame, classes: Sequence[str]) -> dict[str, list[str]]:
    """The labels of the classes that are not numbers."""
    return {
        str(name): sorted(set(spelt_alike(pd.Series([*map(str, column.dropna())]))))
        for name, column in table.items()
        if name in classes and not _numbers(column.dropna()).all()
    }


def coded(values: Any, labels: Sequence[str]) -> np.ndarray:
    """Each label's code; -1 for another label, and NaN for none."""
    flat = np.asarray(values, object).ravel()
    which, texts = pd.factorize(np.array([str(it) for it in flat], object))
    # A stored model may have two spellings as two classes, so an exact match comes first.
    exact, alike = ({key(it): code for code, it in enumerate(labels)} for key in (str, label_key))
    codes = np.array([exact.get(it, alike.get(label_key(it), -1)) for it in texts], int)[which]
    return np.where(pd.isna(flat), np.nan, codes).reshape(np.shape(values))


def with_codes(table: pd.DataFrame, labels: Labels) -> pd.DataFrame:
    """The table with codes in place of labels."""
    return table.assign(**{it: coded(table[it], labels[it]) for it in labels if it in table})


def as_floats(table: pd.DataFrame) -> pd.DataFrame:
    """Columns of whole numbers, of pandas' own types or of categories, as plain floats."""
    return table.astype({name: float for name, kind in table.dtypes.items() if kind != np.float32})


def _numbers(column: pd.Series) -> np.ndarray:
    return pd.notna(pd.to_numeric(np.asarray(column), errors="coerce"))
