"""All that an assignment found, in memory."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from isoscape.assignment.inference.summaries import Questions
from isoscape.assignment.inference.validation import Validation
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.measurements.specimens import Specimen
from isoscape.builds.cells import nearest_sites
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


def count_by_site(summary: pd.DataFrame, real: pd.DataFrame) -> pd.DataFrame:
    """A row for each find site, with the place and the ranges of its first specimen.

    `real` holds the sites behind the map.
    """
    if "local" not in summary:
        return pd.DataFrame()
    ranges = [name for name in summary if name.endswith(("local_lower95", "local_upper95"))]
    sites = pd.DataFrame(
        {
            "site": name,
            **rows[["lon", "lat"]].iloc[0],
            "specimens": len(rows),
            "compatible": (rows["local"] == "compatible").sum(),
            "not_local": (rows["local"] == "not local").sum(),
            **rows[ranges].iloc[0],
            "pass_share": rows["pass_share"].min(),
            "site_veiled": rows["site_veiled"].iloc[0],
        }
        for name, rows in summary.groupby("find_site", sort=False)
    )
    return sites.assign(nearest_sample_km=nearest_sites(real, sites, 1)["km"].astype(float))
