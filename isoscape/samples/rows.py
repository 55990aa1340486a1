"""The rows of a table of samples, each either used or dropped for a reason."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from isoscape.degrees import Bounds, in_bounds, with_margin
from isoscape.errors import IsoscapeError
from isoscape.isotopes import DEFAULT, Quantity
from isoscape.runtime.describing import counted, describe
from isoscape.samples.coordinates import OnLand, likely_slips
from isoscape.tables.table import row_place, with_row_numbers


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """The rows of a sample table, each either used or dropped for a reason.

    `rows` has id, lon, lat (WGS84 degrees), the value under the name of its `quantity`, substrate
    and survey, indexed by the user's row number. `dropped` lists the other rows and `remarks` the
    used rows that are suspect, both with row, id, lon, lat, the value and reason, and with sheet if
    several `sheets` were read. `columns` says what each column of the table was taken for.
    `excluded` has, in the form of `rows`, those that the recipe excludes.
    """

    rows: pd.DataFrame
    dropped: pd.DataFrame
    remarks: pd.DataFrame
    name: str = "the samples"
    bounds: Bounds = (-180, -90, 180, 90)
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    sheets: tuple[str, ...] = ()
    excluded: pd.DataFrame = field(default_factory=pd.DataFrame)
    quantity: Quantity = DEFAULT

    def __repr__(self) -> str:
        used = f"{counted(self.rows, 'row')} used"
        return describe(
            self, used, f"{len(self.dropped):,} dropped", counted(self.remarks, "remark")
        )

    def without(self, reasons: pd.Series) -> Self:
        """Drop the rows that index `reasons`.

        Parameters
        ----------
        reasons
            Why each row is dropped.
        """
        lost = listed_rows(self.rows, reasons, self.quantity, self.sheets)
        gone = self._keys(self.remarks).isin(self._keys(lost))
        return replace(
            self,
            rows=self.rows.drop(index=reasons.index),
            dropped=self._sorted(self.dropped, lost),
            remarks=self.remarks[~gone].reset_index(drop=True),
        )

    def remarking(self, reasons: pd.Series) -> Self:
        """Add remarks on the rows that index `reasons`.

        Parameters
        ----------
        reasons
            What is suspect about each row.
        """
        more = listed_rows(self.rows, reasons, self.quantity, self.sheets)
        return replace(self, remarks=self._sorted(self.remarks, more))

    def _keys(self, listing: pd.DataFrame) -> pd.MultiIndex:
        return pd.MultiIndex.from_frame(listing[["sheet", "row"] if self.sheets else ["row"]])

    def _sorted(self, *listings: pd.DataFrame) -> pd.DataFrame:
        order = ["sheet", "row"] if self.sheets else ["row"]
        return pd.concat(listings).sort_values(order, kind="stable", ignore_index=True)

    def within(self, bounds: Bounds, on_land: OnLand | None = None, km: float = 0) -> Self:
        """Drop the rows outside (west, south, east, north). It is an error if none is left.

        Parameters
        ----------
        bounds
            West, south, east and north, in degrees.
        on_land
            Tells which longitudes and latitudes are mapped.
        km
            Rows that lie no farther outside than this are kept.
        """
        reasons = self.reasons_outside(bounds, on_land, km)
        if len(reasons) and len(reasons) == len(self.rows):
            raise self.none_within(bounds, reasons)
        return replace(self.without(reasons), bounds=bounds)

    def none_within(self, bounds: Bounds, reasons: pd.Series) -> IsoscapeError:
        """Make the error for a table whose rows all lie outside some bounds.

        Parameters
        ----------
        bounds
            As for `within`.
        reasons
            What `reasons_outside` gives.
        """
        row, first = self.rows.index[0], self.rows.iloc[0]
        return IsoscapeError(
            f"{self.name} has no site in the region {list(bounds)}: "
            f"{row_place(row, self.sheets)}, at longitude {first['lon']:g} and latitude "
            f"{first['lat']:g}, is {reasons[row]}."
        )

    def reasons_outside(self, bounds: Bounds, on_land: OnLand | None, km: float) -> pd.Series:
        """Say which rows lie outside some bounds, and what slip would explain each.

        Parameters
        ----------
        bounds, on_land, km
            As for `within`.
        """
        reach = with_margin(bounds, km) if km else bounds
        outside = self.rows[~in_bounds(reach, self.rows["lon"].values, self.rows["lat"].values)]
        reason = f"over {km:g} km outside the region" if km else "outside the region"
        return reason + likely_slips(outside, bounds, on_land)

    def at_sea(
        self,
        row_numbers: Iterable[int],
        reasons: str | Iterable[str] = "at sea, or beyond the covariates",
        on_land: OnLand | None = None,
    ) -> Self:
        """Drop rows that have no covariates, naming any slip that would explain it.

        Parameters
        ----------
        row_numbers
            The rows' numbers in your table.
        reasons
            Why each row is dropped.
        on_land
            Tells which longitudes and latitudes are mapped.
        """
        lost = self.rows.loc[list(row_numbers)]
        stated = pd.Series(reasons if isinstance(reasons, str) else [*reasons], lost.index, str)
        return self.without(
            stated + likely_slips(lost, self.bounds, on_land) if on_land else stated
        )

    def sites(self) -> pd.DataFrame:
        """A row per location, sorted by longitude and latitude.

        The value is the median of the samples. `substrate_sd` is the standard deviation of the
        substrates' medians, NaN where there are fewer than two. `survey` is the one with the most
        samples there, or "".
        """
        place, name = ["lon", "lat"], self.quantity.name
        sites = self.rows.groupby(place)[name].agg([(name, "median"), ("n_samples", "size")])
        named = self.rows[self.rows["substrate"] != ""]
        substrates = named.groupby([*place, "substrate"])[name].median().groupby(place)
        sites["n_substrates"] = substrates.size().reindex(sites.index, fill_value=0)
        sites["substrate_sd"] = substrates.std()
        surveyed = self.rows[self.rows["survey"] != ""].groupby([*place, "survey"]).size()
        ranked = surveyed.sort_values(ascending=False, kind="stable").reset_index("survey")
        commonest = ranked.loc[~ranked.index.duplicated(), "survey"]
        sites["survey"] = commonest.reindex(sites.index, fill_value="").astype(str)
        return sites.reset_index()


def listed_rows(
    rows: pd.DataFrame, reasons: pd.Series, quantity: Quantity, sheets: Sequence[str] = ()
) -> pd.DataFrame:
    listed = rows.loc[reasons.index, ["id", "lon", "lat", quantity.name]]
    return with_row_numbers(listed.assign(reason=reasons.astype(str)).sort_index(), sheets)
