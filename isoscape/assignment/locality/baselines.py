"""The user's own plants, soils or animals, and the site to which each of them belongs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from isoscape.assignment.landscape.areas import in_space, km_from
from isoscape.assignment.locality.individuals import individual_column, members_of
from isoscape.assignment.locality.neighbourhood import LOCAL_KM
from isoscape.assignment.locality.sites import NamedSite, name_sites
from isoscape.assignment.measurements.specimens import Specimens
from isoscape.errors import IsoscapeError, option
from isoscape.runtime.describing import some
from isoscape.tables import Roles, label_key, stated_labels
from isoscape.tables.reading import several

FEWEST_SAMPLES = 3
_MOST_RADII = 5
"""Samples that lie over so many radii from the first are not all of one site."""


@dataclass(frozen=True, eq=False)
class Baseline:
    """`samples` has a row for each use of a sample: its `id`, `row`, `value`, `site` and `km`.

    One that belongs to no site has one row, with no `site`.
    """

    isotope: str = ""
    samples: pd.DataFrame = field(default_factory=pd.DataFrame)
    roles: Roles = field(default_factory=dict)

    @classmethod
    def match(
        cls,
        table: Specimens,
        sites: Sequence[NamedSite],
        km: float,
        headings: list[str],
        individual: str | None,
    ) -> Self:
        """By distance if both have a place, else by name, else to the only site that there is.

        `headings` are the table's columns of sites, and `individual` any that the user chose.
        """
        samples, labels, roles = _samples(table, headings, individual)
        keys, points = labels.map(label_key).to_numpy(), in_space(samples["lon"], samples["lat"])
        is_placed, is_named = samples["lon"].notna().to_numpy(), (keys != "").any(axis=1)
        found, distances = [], []
        for site in sites:
            away = km_from(points, site.place) if site.place else np.full(len(samples), np.nan)
            by_name = (keys == label_key(site.label)).any(axis=1) & bool(site.label)
            untold = np.isnan(away) & ~(is_named & bool(site.label))
            if len(sites) == 1:
                _check_one_place(table.name, labels[untold], points[:, untold & is_placed], km)
            chosen = np.where(
                np.isnan(away), by_name | (untold & (len(sites) == 1)), away <= reach(km)
            )
            found.append(np.flatnonzero(chosen))
            distances.append(away[chosen].round(2))
        names = np.repeat([it.name for it in sites], [*map(len, found)])
        used = samples.iloc[np.hstack(found)].assign(site=names, km=np.hstack(distances))
        if not used["site"].value_counts().ge(FEWEST_SAMPLES).any():
            raise _too_few(table.name, samples, labels, sites, km)
        listed = pd.concat([used, samples.drop(index=used.index).assign(site="")])
        return cls(
            next(iter(table.headings)),
            listed[["id", "row", "value", "site", "km"]].reset_index(drop=True),
            roles,
        )

    def table(self) -> pd.DataFrame:
        """As `baseline.csv` has them."""
        return self.samples.rename(columns={"value": self.isotope})

    def by_site(self) -> dict[str, np.ndarray]:
        """The values at each site that has enough."""
        groups = self.samples.groupby("site")["value"] if len(self.samples) else ()
        return {name: it.to_numpy() for name, it in groups if name and len(it) >= FEWEST_SAMPLES}


def reach(km: float) -> float:
    """How far from a site a baseline's sample may lie, for a local radius."""
    return max(km, LOCAL_KM)


def _samples(
    table: Specimens, headings: list[str], individual: str | None
) -> tuple[pd.DataFrame, pd.DataFrame, Roles]:
    """Each sample's value and place, and its sites' names. An animal's series counts once."""
    cells = table.cells()
    sites = name_sites([it.site for it in table.used], cells.frame[headings], LOCAL_KM)
    heading = individual_column(
        cells, table.used, next(iter(cells.matches(several(individual))), None)
    )
    names = stated_labels(cells.frame[heading]) if heading else [""] * len(sites)
    rows = []
    for (_, name), at in members_of(sites, names).items():
        first, values = table.used[at[0]], [[*table.used[it].values.values()] for it in at]
        rows.append(
            (
                name if at[1:] else first.id,
                first.row,
                np.median(values),
                *(first.site or (np.nan, np.nan)),
            )
        )
    samples = pd.DataFrame(rows, columns=["id", "row", "value", "lon", "lat"])
    labels = {it: stated_labels(cells.frame[it])[samples["row"]].to_numpy() for it in headings}
    roles = dict.fromkeys(headings[:1], ("site", ""))
    if heading and len(rows) < len(sites):
        roles[heading] = "individual", "each counts once"
    return samples, pd.DataFrame(labels, samples.index, dtype=object), roles


def _check_one_place(name: str, labels: pd.DataFrame, points: np.ndarray, km: float) -> None:
    """Stop unless samples that nothing ties to the one site may all be its own."""
    if labels.shape[1] and len(names := set(labels.iloc[:, 0]) - {""}) > 1:
        raise IsoscapeError(
            f"{name} names several places under {labels.columns[0]!r} ({some(sorted(names), 4)}), "
            "but the specimens name none. Give the specimens a column 'site' or, if all these "
            f"samples are local to them, pass {option('site_column', 'none')}."
        )
    if points.size and np.linalg.norm(points - points[:, :1], axis=0).max() > _MOST_RADII * reach(
        km
    ):
        raise IsoscapeError(
            f"The samples of {name} lie over {_MOST_RADII * reach(km):g} km apart, and the "
            f"specimens have no place; give it with {option('site')}, so that the near ones can be "
            "chosen."
        )


def _too_few(
    name: str, samples: pd.DataFrame, labels: pd.DataFrame, sites: Sequence[NamedSite], km: float
) -> IsoscapeError:
    start = f"No site has {FEWEST_SAMPLES} or more of the {len(samples):,} samples of {name}."
    if len(samples) < FEWEST_SAMPLES:
        return IsoscapeError(f"{start} Add some, or pass {option('baseline', 'cemetery')}.")
    if samples["lon"].notna().any() and any(it.place for it in sites):
        return IsoscapeError(
            f"{start} A sample belongs to a site within {reach(km):g} km; check lon and lat, or "
            f"give a larger {option('local_km')}."
        )
    names = sorted({*labels.to_numpy().flat} - {""})
    return IsoscapeError(
        f"{start} Without coordinates, a sample belongs to a site by name. The specimens' sites "
        f"are {some((it.name for it in sites), 4)}, and the baseline's are "
        f"{some(names, 4) or 'not named'}. Give both tables a column 'site' with the same names "
        f"or, if all is one site, pass {option('site_column', 'none')}."
    )
