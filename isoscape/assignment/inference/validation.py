"""Samples of known origin: how often the true site is inside a region, against its size."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from isoscape.assignment.inference.posterior import Posterior
from isoscape.assignment.landscape.cells import CellSubset, Landscape
from isoscape.assignment.measurements.specimens import Specimen
from isoscape.errors import IsoscapeError

LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
TRAINED_ON = "it helped to make the map"


@dataclass(frozen=True, eq=False)
class Validation:
    """`samples` has a row for each that could be checked, and `dropped` one for each other.

    `probability_rank` and `area_rank` are the shares that the cells denser than the true one hold:
    the true site is inside every region of a higher level. `bits` is the information at the true
    site, over a map on which all places are alike. `curve` has a row for each kind and level of
    region, with the share of true sites `inside` it and its mean `map_share`.
    """

    samples: pd.DataFrame
    curve: pd.DataFrame
    dropped: pd.DataFrame

    @classmethod
    def of(cls, checks: Iterable[dict[str, Any]]) -> "Validation":
        """Gather the results of `check`."""
        frame = pd.DataFrame(checks)
        checked = frame["reason"] == ""
        if not checked.any():
            raise IsoscapeError("No sample of known origin lies on the map; check lon and lat.")
        samples = frame[checked].reset_index(drop=True)
        rows = [
            (by, level, (samples[f"{by}_rank"] < level).mean(), share)
            for by in ("probability", "area")
            for level, share in zip(LEVELS, np.mean([*samples[by]], axis=0), strict=True)
        ]
        return cls(
            samples.drop(columns=["reason", "probability", "area"]),
            pd.DataFrame(rows, columns=["by", "level", "inside", "map_share"]),
            frame.loc[~checked, ["row", "id", "reason"]].reset_index(drop=True),
        )


def validate(landscape: Landscape, specimens: Iterable[Specimen]) -> Validation:
    """Assign samples whose `site` is their true origin. They must be new to the isoscape.

    Parameters
    ----------
    landscape
        What `open_landscape` gives.
    specimens
        The specimens, such as ``read_specimens(table).used``.

    Returns
    -------
    Validation
        The ``curve`` of coverage, and a row for each of the ``samples``.

    Examples
    --------
    >>> landscape = assignment.open_landscape("demo")
    >>> teeth = assignment.read_specimens("teeth.csv").used
    >>> len(assignment.validate(landscape, teeth).samples)
    3
    """
    return Validation.of(check(Posterior(landscape, specimen)) for specimen in specimens)


def set_aside(specimen: Specimen) -> dict[str, Any]:
    """What stands for `check` where the map was trained on the sample."""
    return {"row": specimen.row, "id": specimen.id, "reason": TRAINED_ON}


def check(posterior: Posterior, cell: CellSubset | None = None) -> dict[str, Any]:
    """Where the true cell stands in a posterior. By default it is that of the specimen's site."""
    landscape, (specimen,) = posterior.landscape, posterior.specimens
    named = {"row": specimen.row, "id": specimen.id}
    if cell is None and specimen.site:
        cell = landscape.cell_at(specimen.site)
    if cell is None:
        return named | {"reason": "its origin is off the map" if specimen.site else "no origin"}
    density = posterior.log_density(cell)
    denser = posterior.region_from(np.nextafter(density, np.inf))
    possible = density > -np.inf
    return named | {
        "reason": "",
        "probability_rank": denser.probability if possible else 1.0,
        "area_rank": denser.map_share if possible else 1.0,
        "bits": posterior.information(density),
        "p": posterior.best_p([cell]),
        "probability": [posterior.region(level, "probability").map_share for level in LEVELS],
        "area": [posterior.region(level, "area").map_share for level in LEVELS],
    }
