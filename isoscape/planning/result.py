"""A plan, in memory."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from isoscape.runtime.describing import counted, describe


@dataclass(frozen=True, eq=False, repr=False)
class SamplingPlan:
    """What `plan` chose.

    Attributes
    ----------
    folder : pathlib.Path
        Where it was written.
    sites : pandas.DataFrame
        The new sites in rank order, as in ``plan.csv``.
    km_before : float
        How far the land, or the candidates, lie from the nearest of the build's sites, on average.
    dropped : pandas.DataFrame
        The candidates that could not be chosen, with the reasons.
    columns : pandas.DataFrame
        How the table of candidates was read.
    """

    folder: Path
    sites: pd.DataFrame
    km_before: float
    dropped: pd.DataFrame
    columns: pd.DataFrame

    def __repr__(self) -> str:
        return describe(self, f"in {self.folder}", counted(self.sites, "site"))
