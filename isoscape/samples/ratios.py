"""Finding the 87Sr/86Sr column of a user's table."""

from isoscape.errors import IsoscapeError
from isoscape.tables import Table, parse_heading
from isoscape.tables.isotopes import STRONTIUM_RATIO, IsotopeRatio

RATIO_SPELLINGS = ("sr87_sr86",)
PLAUSIBLE_RATIOS = STRONTIUM_RATIO.possible
USUAL_RATIOS = (0.702, 0.8)

_LAST_RESORTS = ("ratio", "Sr87", "87Sr", "Sr", "strontium")


def ratio_column(table: Table, name: str | None = None, choice: str | None = None) -> str:
    """The heading of the ratio: the one that `name` gives, or else the only one that fits.

    `choice` words the option that names it, if that is not `ratio`.
    """
    choice = choice or table.option("ratio")
    if name is not None:
        if parse_heading(column := table.column(name)).isotope not in (None, STRONTIUM_RATIO):
            raise IsoscapeError(
                f"{table.name}: {column!r} is another isotope than 87Sr/86Sr, which is what "
                f"isoscape maps; give {choice} the column of 87Sr/86Sr."
            )
        return column
    if found := isotope_columns(table, STRONTIUM_RATIO) or table.matches(_LAST_RESORTS):
        if len(found) > 1:
            raise table.ambiguity(found, "87Sr/86Sr", choice)
        return found[0]
    raise IsoscapeError(
        f"{table.name}: cannot tell which column is 87Sr/86Sr among {table.headings}; "
        f"name it with {choice}, or head it 'sr87_sr86'."
    )


def isotope_columns(table: Table, isotope: IsotopeRatio) -> list[str]:
    """The columns of a ratio's values, without any that hold no number or repeat another."""
    parsed = map(parse_heading, table.frame)
    named = [it.text for it in parsed if it.isotope == isotope and not it.error]
    if len(named) < 2:
        return named
    numbers = {name: table.numbers(name, strict=False) for name in named}
    distinct: list[str] = []
    for name, values in numbers.items():
        if values.notna().any() and not any(values.equals(numbers[it]) for it in distinct):
            distinct.append(name)
    return distinct or named[:1]
