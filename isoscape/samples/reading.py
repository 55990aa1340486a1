"""A table of measured samples, read and screened row by row."""

from collections.abc import Iterable

import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.recipe import SamplesSpec
from isoscape.samples.coordinates import read_places
from isoscape.samples.ratios import PLAUSIBLE_RATIOS, RATIO_SPELLINGS, USUAL_RATIOS, ratio_column
from isoscape.samples.rows import Samples, listed_rows
from isoscape.tables import Table, read_table
from isoscape.tables.numerals import MISSING

ID_SPELLINGS = ("id", "sample id", "sample name", "sample code", "sample no", "sample", "lab id")
SUBSTRATE_SPELLINGS = ("substrate", "substrate type", "sample type", "type 1", "material", "type")


def read_samples(spec: SamplesSpec) -> Samples:
    """Read the table that `[samples]` describes. It is an error if no row can be used.

    Parameters
    ----------
    spec
        The keys of a recipe's ``[samples]``.

    Returns
    -------
    Samples
        The rows that are used, and those that are dropped.

    Examples
    --------
    >>> from isoscape.samples import read_samples
    >>> len(read_samples(isoscape.read_recipe("demo/inputs/recipe.toml").samples).sites())
    400
    """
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
    return Samples(used, listed_rows(rows, problems), listed_rows(rows, remarks), table.name)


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
