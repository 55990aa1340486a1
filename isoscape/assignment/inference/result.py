"""All that an assignment found, in memory."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from isoscape.assignment.inference.summaries import Questions
from isoscape.assignment.inference.validation import Validation
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.locality.judgement import Judgement
from isoscape.assignment.measurements.specimens import Specimen
from isoscape.runtime.describing import counted, describe


@dataclass(frozen=True, eq=False, repr=False)
class Assignment:
    """What `assign` found. Each table is also the CSV file of its name, unless it is empty."""

    folder: Path
    landscape: Landscape
    specimens: tuple[Specimen, ...]
    """In the order of the summary's rows."""
    questions: Questions
    judgement: Judgement
    summary: pd.DataFrame
    dropped: pd.DataFrame
    polygons: pd.DataFrame
    odds: pd.DataFrame
    joint: pd.DataFrame
    validation: Validation | None
    sites: pd.DataFrame
    columns: pd.DataFrame
    remarks: pd.DataFrame
    individuals: pd.DataFrame
    stays: pd.DataFrame
    counts: pd.DataFrame
    baseline: pd.DataFrame

    def __repr__(self) -> str:
        fitting = f"{self.summary['fits'].sum():,} fit the map"
        return describe(self, f"in {self.folder}", counted(self.specimens, "specimen"), fitting)
