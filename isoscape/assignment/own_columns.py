"""The user's own columns: kept beside the results, and used to name find sites."""

import pandas as pd

from isoscape.tables import heading_key

_SITE_WORDS = ("cemetery", "site", "findspot", "locality", "location", "place", "settlement")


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


def site_name(own: pd.DataFrame, lon: float, lat: float) -> str:
    """What the rows of one find site agree to call it, or else its coordinates."""
    for word in _SITE_WORDS:
        for heading, cells in own.items():
            names = cells[cells != ""].unique()
            if heading_key(str(heading)).removesuffix("name").endswith(word) and len(names) == 1:
                return str(names[0])
    return f"{abs(lat):.3f}°{'S' if lat < 0 else 'N'}, {abs(lon):.3f}°{'W' if lon < 0 else 'E'}"
