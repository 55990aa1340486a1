"""What a correction for grain size and organic matter hands to the samplers."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
import xarray as xr


@dataclass(frozen=True, eq=False)
class Correction:
    """What the corrected table cannot hold, because it differs from one target to the next.

    Attributes
    ----------
    columns
        The column of each kind of property.
    slopes
        A row per source, tracer and property, with the `slope` on its logarithm and the `sd`.
    shifts
        What each (source, tracer, sample) mean gains beyond the move that all sources share.
    leverages
        The variance that the slopes' error gives to each (source, sample), in the source's own.
    notes
        What was done.
    """

    columns: Mapping[str, str]
    slopes: pd.DataFrame
    shifts: xr.DataArray
    leverages: xr.DataArray
    notes: tuple[str, ...]
