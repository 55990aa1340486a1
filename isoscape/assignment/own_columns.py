"""The user's own columns, which are kept beside the results."""

import pandas as pd


def with_own_columns(results: pd.DataFrame, own: pd.DataFrame) -> pd.DataFrame:
    """Both tables side by side, row for row. A heading that is taken gets `_input` after it."""
    joined, taken = results.copy(), {name.casefold() for name in results}
    for heading, cells in own.items():
        name = str(heading)
        while name.casefold() in taken:
            name += "_input"
        taken.add(name.casefold())
        joined[name] = cells.to_numpy()
    return joined


def merge_rows(own: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    """The first row of each key, in which a cell is emptied unless the key's rows agree on it."""
    agreed = own.eq(own.groupby(keys).transform("first")).groupby(keys).transform("all")
    return own.where(agreed, "")[~keys.duplicated()]
