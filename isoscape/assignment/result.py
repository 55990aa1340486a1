"""All that an assignment found, in memory."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from isoscape.assignment.landscape import Landscape
from isoscape.assignment.specimens import Specimen
from isoscape.assignment.summaries import Questions
from isoscape.assignment.validation import Validation
from isoscape.runtime.describing import counted, describe


@dataclass(frozen=True, eq=False, repr=False)
class Assignment:
    """What `assign` found. Each table is also the CSV file of its name, unless it is empty."""

    folder: Path
    landscape: Landscape
    specimens: tuple[Specimen, ...]
    """In the order of the summary's rows."""
    questions: Questions
    summary: pd.DataFrame
    dropped: pd.DataFrame
    polygons: pd.DataFrame
    odds: pd.DataFrame
    joint: pd.DataFrame
    validation: Validation | None
    sites: pd.DataFrame
    columns: pd.DataFrame
    remarks: pd.DataFrame

    def __repr__(self) -> str:
        fitting = f"{self.summary['fits'].sum():,} fit the map"
        return describe(self, f"in {self.folder}", counted(self.specimens, "specimen"), fitting)
