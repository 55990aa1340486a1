"""A table of measured samples, read and screened row by row."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.isotopes import DEFAULT, Quantity
from isoscape.samples.columns import (
    ID_SPELLINGS,
    label_column,
    labels,
    ratio_column,
    remark_on_ids,
    with_numbers,
)
from isoscape.samples.coordinates import read_places
from isoscape.samples.rows import Samples, listed_rows
from isoscape.samples.scales import check_scale
from isoscape.tables import Roles, Table, label_key, list_columns, read_table, stated_labels
from isoscape.tables.cells import MISSING, is_blank, plain
from isoscape.tables.reading import keep_rows

if TYPE_CHECKING:
    from isoscape.recipe import SamplesSpec

SUBSTRATE_SPELLINGS = (
    *("substrate", "substrate type", "sample type", "type 1", "material", "type"),
    *("substrat", "matériau", "materiau", "sustrato", "materiale"),
)
SURVEY_SPELLINGS = (
    *("survey", "survey id", "survey name", "study", "study id", "study name", "reference"),
    *("reference id", "references", "source of data reference id", "citation", "publication"),
    *("dataset", "data source", "source of data", "campaign"),
)


def read_samples(
    spec: "SamplesSpec", section: str | None = "samples", quantity: Quantity = DEFAULT
) -> Samples:
    """Read the table that `[samples]` describes. It is an error if no row can be used.

    Parameters
    ----------
    spec
        The keys of a recipe's ``[samples]``.
    section
        The part of the recipe that messages name, or None if the keys came from no recipe.
    quantity
        What was measured, such as a recipe's ``quantity``.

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
    expected = (spec.ratio,) if spec.ratio else (quantity.name, quantity.label)
    whole = read_table(
        spec.path, spec.sheet, expected=expected, encoding=spec.encoding, section=section, tidy=True
    )
    return screen_samples(whole, spec, quantity)


def screen_samples(whole: Table, spec: "SamplesSpec", quantity: Quantity) -> Samples:
    """The same for a table that is read already."""
    table = keep_rows(whole, spec.where)
    ratio = ratio_column(table, quantity, spec.ratio)
    check_scale(table, ratio, quantity, "describe the quantity under isotope in the recipe")
    places, located = read_places(table, spec.lon, spec.lat, spec.crs)
    named, roles = _read_labels(table, spec)
    measured = places[["lon", "lat"]].assign(**{quantity.name: table.numbers(ratio, strict=False)})
    rows = named.join(measured)[["id", *measured, "substrate", "survey"]]
    identified = rows[rows["id"] != ""].drop(columns="survey").dropna()
    excluded = _excluded(whole, spec.exclude).filter(items=rows.index)
    unwanted = _unwanted_substrates(table, rows["substrate"], spec.substrates)
    impossible = pd.concat(
        [
            _ratio_problems(rows[quantity.name], table.frame[ratio], quantity),
            places.loc[places["problem"] != "", "problem"],
        ]
    )
    problems = pd.concat(
        [excluded, unwanted, impossible, "repeats " + _earlier_rows(table, identified)]
    )
    problems = problems[~problems.index.duplicated()]
    used = rows.drop(index=problems.index)
    if used.empty:
        commonest = problems[problems == problems.value_counts().index[0]]
        raise IsoscapeError(
            f"{table.name} has no usable sample; {table.place(commonest.index[0])}: "
            f"{commonest.iloc[0]}{'' if commonest.iloc[0].endswith('?') else '.'}"
        )
    asked = rows.index[~places["blank"]].difference(excluded.index).difference(unwanted.index)
    _check_most_are_possible(table, table.frame.loc[asked, ratio], impossible, quantity)
    return Samples(
        used,
        listed_rows(rows, problems, quantity, table.sheets),
        listed_rows(rows, _remarks(table, used, quantity, places), quantity, table.sheets),
        table.name,
        columns=list_columns(table, roles | located | {ratio: ("ratio", "")}),
        sheets=table.sheets,
        excluded=rows.loc[excluded.index].dropna(),
        quantity=quantity,
    )


def _check_most_are_possible(
    table: Table, cells: pd.Series, problems: pd.Series, quantity: Quantity
) -> None:
    """Where most rows are impossible, the few others are likelier to be chance than samples.

    `cells` holds the values of the rows that have a place, and `problems` what is impossible.
    """
    stated = cells.index[~cells.map(is_blank).astype(bool)]
    if 2 * len(impossible := stated[stated.isin(problems.index)]) > len(stated):
        first = problems[impossible[:1]].iloc[0].rstrip("?")
        raise IsoscapeError(
            f"{table.name}: {len(impossible):,} of its {len(stated):,} samples are impossible, as "
            f"in {table.place(impossible[0])}: {first}. Check that {cells.name!r} holds "
            f"{quantity.label} and that the coordinates are right, or keep only some rows with "
            f"{table.option('where')}."
        )


def _read_labels(table: Table, spec: "SamplesSpec") -> tuple[pd.DataFrame, Roles]:
    """Each row's id, substrate and survey."""
    name, roles = label_column(table, "id", spec.id, with_numbers(ID_SPELLINGS))
    survey, surveyed = label_column(table, "survey", spec.survey, SURVEY_SPELLINGS)
    given = spec.substrate and table.column(spec.substrate)
    if substrate := given or table.find(SUBSTRATE_SPELLINGS, "substrate"):
        roles[substrate] = "substrate", ""
    named = {
        "id": labels(table, name),
        "substrate": stated_labels(labels(table, substrate)).map(_in_lower_case),
        "survey": stated_labels(labels(table, survey)),
    }
    return pd.DataFrame(named), roles | surveyed


def _in_lower_case(substrate: str) -> str:
    return plain(substrate).strip().casefold().removesuffix(".")


def _excluded(table: Table, exclude: dict[str, tuple[int, ...]]) -> pd.Series:
    reasons = {row: f"excluded by the recipe: {why}" for why in exclude for row in exclude[why]}
    if reasons and table.sheets:
        raise IsoscapeError(
            f"{table.name}: {table.option('exclude')} gives row numbers, which several sheets "
            "share; name each sheet in a table of its own."
        )
    if absent := sorted(reasons.keys() - set(table.frame.index)):
        raise IsoscapeError(
            f"{table.name} has no data in row {absent[0]}; correct {table.section}.exclude."
        )
    return pd.Series(list(reasons.values()), index=pd.Index(reasons, dtype="int64"), dtype=str)


def _unwanted_substrates(table: Table, found: pd.Series, wanted: Iterable[str] | None) -> pd.Series:
    if wanted is None:
        return found[:0]
    known = sorted(set(found) - {""})
    keys = found.map(label_key)
    for name in map(_in_lower_case, wanted):
        if not (keys == label_key(name)).any():
            unnamed = f"name the column with {table.option('substrate')}"
            fix = f"it has {', '.join(known[:20])}" if known else unnamed
            raise IsoscapeError(f"{table.name} has no substrate {name!r}; {fix}.")
    return (
        "the substrate '"
        + found[~keys.isin([*map(label_key, wanted)])]
        + "' is not among those asked for"
    )


def _ratio_problems(ratios: pd.Series, cells: pd.Series, quantity: Quantity) -> pd.Series:
    low, high = quantity.possible
    cells = cells[~ratios.between(low, high)]
    noun = quantity.noun
    problems = f"the {noun} " + cells + f" is outside the plausible {low} to {high}"
    problems = problems.mask(ratios.isna(), f"the {noun} '" + cells.str[:60] + "' is not a number")
    return problems.mask(cells.str.lower().isin(MISSING), f"no {noun}")


def _earlier_rows(table: Table, rows: pd.DataFrame) -> pd.Series:
    """For each row that equals an earlier one, where that row is."""
    numbers = rows.index.to_series()
    first = numbers.groupby([rows[column] for column in rows]).transform("first")
    return first[first != numbers].map(table.place).astype(str)


def _remarks(
    table: Table, rows: pd.DataFrame, quantity: Quantity, places: pd.DataFrame
) -> pd.Series:
    low, high = quantity.usual
    unusual = rows.index[~rows[quantity.name].between(low, high)]
    remarks = [
        places["remark"][rows.index],
        remark_on_ids(table, rows["id"], places),
        pd.Series(f"the {quantity.noun} is outside the usual {low} to {high}", unusual, str),
        f"the same place, {quantity.noun} and substrate as "
        + _earlier_rows(table, rows.drop(columns=["id", "survey"])),
    ]
    stated = pd.concat(remarks)
    return stated[stated != ""].groupby(level=0).agg("; ".join)
