"""From a table of measured samples to sites, with an account of every row."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from isoscape.coordinates import OnLand, likely_slips, read_places
from isoscape.errors import IsoscapeError
from isoscape.grid import Bounds, in_bounds
from isoscape.numerals import MISSING
from isoscape.ratios import PLAUSIBLE_RATIOS, RATIO_SPELLINGS, USUAL_RATIOS, ratio_column
from isoscape.recipe import SamplesSpec
from isoscape.tables import Table, read_table

ID_SPELLINGS = ("id", "sample id", "sample name", "sample code", "sample no", "sample", "lab id")
SUBSTRATE_SPELLINGS = ("substrate", "substrate type", "sample type", "type 1", "material", "type")


@dataclass(frozen=True, eq=False)
class Samples:
    """The rows of a sample table, each either used or dropped for a reason.

    `rows` has id, lon, lat (WGS84 degrees), sr87_sr86 and substrate, indexed by the user's row
    number. `dropped` lists the other rows and `remarks` the used rows that are suspect, both with
    the columns row, id, lon, lat, sr87_sr86 and reason.
    """

    rows: pd.DataFrame
    dropped: pd.DataFrame
    remarks: pd.DataFrame
    name: str = "the samples"
    bounds: Bounds = (-180, -90, 180, 90)

    def without(self, reasons: pd.Series) -> Self:
        """Drop the rows that index `reasons`."""
        dropped = pd.concat([self.dropped, _listing(self.rows, reasons)])
        return replace(
            self,
            rows=self.rows.drop(index=reasons.index),
            dropped=dropped.sort_values("row", ignore_index=True),
            remarks=self.remarks[~self.remarks["row"].isin(reasons.index)].reset_index(drop=True),
        )

    def within(self, bounds: Bounds, on_land: OnLand | None = None) -> Self:
        """Drop the rows outside (west, south, east, north). It is an error if none is left."""
        outside = self.rows[~in_bounds(bounds, self.rows["lon"].values, self.rows["lat"].values)]
        reasons = "outside the region" + likely_slips(outside, bounds, on_land)
        if len(outside) and len(outside) == len(self.rows):
            row, first = outside.index[0], outside.iloc[0]
            raise IsoscapeError(
                f"{self.name} has no site in the region {list(bounds)}: row {row}, at longitude "
                f"{first['lon']:g} and latitude {first['lat']:g}, is {reasons[row]}."
            )
        return replace(self.without(reasons), bounds=bounds)

    def at_sea(
        self,
        row_numbers: Iterable[int],
        reasons: str | Iterable[str] = "at sea, or beyond the covariates",
        on_land: OnLand | None = None,
    ) -> Self:
        """Drop rows that have no covariates, naming any slip that would explain it."""
        lost = self.rows.loc[list(row_numbers)]
        stated = pd.Series(reasons if isinstance(reasons, str) else [*reasons], lost.index, str)
        return self.without(
            stated + likely_slips(lost, self.bounds, on_land) if on_land else stated
        )

    def sites(self) -> pd.DataFrame:
        """A row per location, sorted by longitude and latitude.

        `sr87_sr86` is the median of the samples. `substrate_sd` is the standard deviation of the
        substrates' medians, NaN where there are fewer than two.
        """
        place = ["lon", "lat"]
        sites = self.rows.groupby(place)["sr87_sr86"].agg(sr87_sr86="median", n_samples="size")
        named = self.rows[self.rows["substrate"] != ""]
        substrates = named.groupby([*place, "substrate"])["sr87_sr86"].median().groupby(place)
        sites["n_substrates"] = substrates.size().reindex(sites.index, fill_value=0)
        sites["substrate_sd"] = substrates.std()
        return sites.reset_index()


def read_samples(spec: SamplesSpec) -> Samples:
    """Read the table that `[samples]` describes. It is an error if no row can be used."""
    expected = (spec.ratio,) if spec.ratio else RATIO_SPELLINGS
    table = read_table(spec.path, spec.sheet, expected=expected)
    ratio = ratio_column(table, spec.ratio)
    places = read_places(table, spec)
    substrate = table.column(spec.substrate) if spec.substrate else table.find(SUBSTRATE_SPELLINGS)
    rows = pd.DataFrame(
        {
            "id": _labels(table, table.find(ID_SPELLINGS)),
            "lon": places["lon"],
            "lat": places["lat"],
            "sr87_sr86": table.numbers(ratio, strict=False),
            "substrate": _labels(table, substrate).str.casefold(),
        }
    )
    problems = pd.concat(
        [
            _excluded(table, spec.exclude),
            _unwanted_substrates(table, rows["substrate"], spec.substrates),
            _ratio_problems(rows["sr87_sr86"], table.frame[ratio]),
            places.loc[places["problem"] != "", "problem"],
            "repeats row " + _earlier_rows(rows[rows["id"] != ""].dropna()),
        ]
    )
    problems = problems[~problems.index.duplicated()]
    used = rows.drop(index=problems.index)
    if used.empty:
        commonest = problems[problems == problems.value_counts().index[0]]
        raise IsoscapeError(
            f"{table.name} has no usable sample; row {commonest.index[0]}: {commonest.iloc[0]}."
        )
    remarks = _remarks(used, places["remark"])
    return Samples(used, _listing(rows, problems), _listing(rows, remarks), table.name)


def _labels(table: Table, heading: str | None) -> pd.Series:
    if heading is None:
        return pd.Series("", index=table.frame.index, dtype=str)
    cells = table.frame[heading].str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)
    return cells.mask(cells.str.lower().isin(MISSING), "")


def _excluded(table: Table, exclude: dict[str, tuple[int, ...]]) -> pd.Series:
    reasons = {row: f"excluded by the recipe: {why}" for why in exclude for row in exclude[why]}
    if absent := sorted(reasons.keys() - set(table.frame.index)):
        raise IsoscapeError(
            f"{table.name} has no data in row {absent[0]}; correct samples.exclude."
        )
    return pd.Series(list(reasons.values()), index=pd.Index(reasons, dtype="int64"), dtype=str)


def _unwanted_substrates(table: Table, found: pd.Series, wanted: Iterable[str] | None) -> pd.Series:
    if wanted is None:
        return found[:0]
    known = sorted(set(found) - {""})
    keep = [name.strip().casefold() for name in wanted]
    for name in keep:
        if name not in known:
            fix = f"it has {', '.join(known[:20])}" if known else "name the column as substrate"
            raise IsoscapeError(f"{table.name} has no substrate {name!r}; {fix}.")
    return "the substrate '" + found[~found.isin(keep)] + "' is not among those asked for"


def _ratio_problems(ratios: pd.Series, cells: pd.Series) -> pd.Series:
    low, high = PLAUSIBLE_RATIOS
    cells = cells[~ratios.between(low, high)]
    problems = "the ratio " + cells + f" is outside the plausible {low} to {high}"
    problems = problems.mask(ratios.isna(), "the ratio '" + cells.str[:60] + "' is not a number")
    return problems.mask(cells.str.lower().isin(MISSING), "no ratio")


def _earlier_rows(rows: pd.DataFrame) -> pd.Series:
    """For each row that equals an earlier one, that row's number as text."""
    numbers = rows.index.to_series()
    first = numbers.groupby([rows[column] for column in rows]).transform("first")
    return first[first != numbers].astype(str)


def _remarks(rows: pd.DataFrame, on_places: pd.Series) -> pd.Series:
    low, high = USUAL_RATIOS
    unusual = rows.index[~rows["sr87_sr86"].between(low, high)]
    remarks = [
        on_places[rows.index],
        pd.Series(f"the ratio is outside the usual {low} to {high}", index=unusual, dtype=str),
        "the same place, ratio and substrate as row " + _earlier_rows(rows.drop(columns="id")),
    ]
    stated = pd.concat(remarks)
    return stated[stated != ""].groupby(level=0).agg("; ".join)


def _listing(rows: pd.DataFrame, reasons: pd.Series) -> pd.DataFrame:
    listed = rows.loc[reasons.index, ["id", "lon", "lat", "sr87_sr86"]]
    return listed.assign(reason=reasons.astype(str)).sort_index().reset_index(names="row")
