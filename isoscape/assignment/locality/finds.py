"""What is to be judged: specimens as individuals at sites, and what the user compares them with."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import pandas as pd

from isoscape.assignment.locality.baselines import Baseline
from isoscape.assignment.locality.individuals import Individual, read_individuals
from isoscape.assignment.locality.sites import NamedSite, name_sites, site_columns
from isoscape.assignment.measurements.scales import check_alike
from isoscape.assignment.measurements.specimens import Specimen, Specimens, read_specimens
from isoscape.errors import IsoscapeError, IsoscapeWarning, option
from isoscape.isotopes import Quantity
from isoscape.runtime.describing import some
from isoscape.runtime.files import local_path
from isoscape.tables import (
    SECOND_TABLE,
    Roles,
    Table,
    TableSource,
    Where,
    heading_key,
    label_key,
    read_table,
    stated_labels,
)
from isoscape.tables.reading import keep_rows, several

Band: TypeAlias = tuple[float, float]

CEMETERY = "cemetery"
ANIMALS, WATER = ("animal", "human"), "water"
MATERIALS = (*ANIMALS, "plant", "soil", WATER)


@dataclass(frozen=True, eq=False)
class Comparisons:
    """What specimens are compared with, and how they are counted. `local` and `assign` take these.

    Parameters
    ----------
    baseline
        A table of your own plants, soils or animals; or "cemetery" for each site's other specimens.
    baseline_rows
        The rows that are the baseline, as in ``{"species": ["pig", "vole"]}``. They are rows of the
        specimens' own table, unless `baseline` is another.
    baseline_sheet
        The sheet of a baseline's workbook.
    range
        A published range, as its low and its high end; or such ranges by the site's name.
    material
        What the specimens are. "animal" or "human" narrows the map's local range.
    individual
        The column that says which samples are of one person or animal.
    order
        The column, or columns, that put an individual's samples in order.
    by
        The columns to count by, such as sex or phase.
    site_column
        The column that names the sites, if its heading is unusual; or "none".
    """

    baseline: TableSource | None = None
    baseline_rows: Where = None
    baseline_sheet: str | None = None
    range: Band | Mapping[str, Band] | None = None
    material: str | None = None
    individual: str | None = None
    order: str | Sequence[str] | None = None
    by: str | Sequence[str] | None = None
    site_column: str | None = None

    def __post_init__(self) -> None:
        if self.material and self.material.casefold() not in MATERIALS:
            choices = ", ".join(MATERIALS)
            raise IsoscapeError(f"{option('material')} is one of {choices}, not {self.material!r}.")
        if self.of_cemetery and self.baseline_rows:
            raise IsoscapeError(
                f"Give {option('baseline', CEMETERY)} or {option('baseline_rows')}, and not both."
            )
        if self.baseline_sheet and (self.baseline is None or self.of_cemetery):
            raise IsoscapeError(
                f"{option('baseline_sheet')} needs a workbook in {option('baseline')}."
            )

    @classmethod
    def taken_from(cls, keywords: dict[str, Any]) -> Self:
        """Make one from a job's keywords.

        Parameters
        ----------
        keywords
            They lose those that are taken.
        """
        return cls(**{it.name: keywords.pop(it.name) for it in fields(cls) if it.name in keywords})

    @property
    def of_cemetery(self) -> bool:
        """Whether each site's other specimens are the baseline."""
        return isinstance(self.baseline, str) and self.baseline.casefold() == CEMETERY

    @property
    def has_baseline(self) -> bool:
        """Whether there is one of any kind."""
        return self.baseline is not None or bool(self.baseline_rows)

    @property
    def of_animals(self) -> bool:
        """Whether the specimens are animals or people."""
        return (self.material or "").casefold() in ANIMALS

    @property
    def needs_measurements(self) -> bool:
        """Whether something is asked that places alone cannot answer."""
        asked = self.range, self.individual, self.order, self.by, self.baseline_rows
        return self.of_cemetery or any(asked)

    def widened(self, where: Where) -> Where:
        """Give a filter of the specimens' table that also keeps its rows of the baseline.

        Parameters
        ----------
        where
            The user's own filter.
        """
        if not (where and self.baseline_rows) or self.baseline is not None:
            return where
        rows = {
            heading_key(name): ",".join(several(it)).split(",")
            for name, it in self.baseline_rows.items()
        }
        return {
            name: [*several(it), *rows.get(heading_key(name), ())] for name, it in where.items()
        }


@dataclass(frozen=True, eq=False)
class Finds:
    """`table` lacks any rows of the baseline, and `columns` accounts for those of every table.

    `labels` has the columns to count by, indexed by the specimens. `published` is by a site's name.
    """

    table: Specimens
    asked: Comparisons
    km: float
    individuals: Sequence[Individual]
    has_individuals: bool = False
    """Whether the table says which samples are of one individual. If not, each is its own."""
    baseline: Baseline = field(default_factory=Baseline)
    published: Mapping[str, Band] = field(default_factory=dict)
    labels: pd.DataFrame = field(default_factory=pd.DataFrame)
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    paths: tuple[Path, ...] = ()

    @classmethod
    def of(cls, specimens: Iterable[Specimen], km: float) -> Self:
        """Specimens of which nothing else is known."""
        return cls.read(Specimens(tuple(specimens), pd.DataFrame()), {}, Comparisons(), km)

    @classmethod
    def read(
        cls, table: Specimens, mapped: Mapping[str, Quantity], asked: Comparisons, km: float
    ) -> Self:
        """`mapped` says what each isotope is. A baseline is of the first."""
        table, own, roles = _with_baseline(table, dict([*mapped.items()][:1]), asked)
        cells = table.cells()
        headings = _site_columns(cells, asked, is_main=True)
        # In a table of places alone, the ids are the sites' names.
        are_places = not (headings or any(it.values for it in table.used))
        names = pd.DataFrame([it.id for it in table.used]) if are_places else cells.frame[headings]
        each = name_sites([it.site for it in table.used], names, km)
        individuals, told = read_individuals(
            cells, table.used, each, asked.individual, several(asked.order)
        )
        by = [cells.column(it) for it in several(asked.by)]
        roles |= dict.fromkeys(headings[:1], ("site", "")) | dict.fromkeys(by, ("count by", ""))
        sites, baseline, listed = (
            [*dict.fromkeys(each)],
            Baseline(),
            [table.with_roles(roles | told)],
        )
        if own:
            headings = _site_columns(own.cells(), asked, is_main=False)
            individual = next(iter(own.cells().matches(several(asked.individual))), None)
            baseline = Baseline.match(own, sites, km, headings, individual)
            listed += [own.with_roles(dict.fromkeys(headings[:1], ("site", "")))] * (
                own.name != table.name
            )
        return cls(
            table,
            asked,
            km,
            individuals,
            bool(told) or len(individuals) < len(table.used),
            baseline,
            _published(asked.range, sites, mapped),
            pd.DataFrame({it: stated_labels(cells.frame[it]).tolist() for it in by}, [*table.used]),
            pd.concat(listed, ignore_index=True),
            tuple(it.path for it in (table, own) if it and it.path),
        )

    @property
    def sites(self) -> list[NamedSite]:
        """In the order in which they first appear."""
        return [*dict.fromkeys(it.site for it in self.individuals)]

    def content(self) -> tuple:
        """All that results depend on, for a hash."""
        asked = replace(self.asked, baseline=(self.asked.of_cemetery and CEMETERY) or None)
        table = self.table.used, self.table.dropped, self.table.details
        return table, asked, self.km, self.individuals, self.baseline, self.columns


def _site_columns(cells: Table, asked: Comparisons, *, is_main: bool) -> list[str]:
    if not (chosen := asked.site_column):
        return site_columns(cells.frame)
    if not cells.matches([chosen]) and chosen.casefold() == "none":
        return []
    return (
        [cells.column(chosen)] if is_main else cells.matches([chosen]) or site_columns(cells.frame)
    )


def _with_baseline(
    table: Specimens, first: Mapping[str, Quantity], asked: Comparisons
) -> tuple[Specimens, Specimens | None, Roles]:
    """The specimens, the baseline's samples, and the role of any column that parts them."""
    source = asked.baseline
    if not asked.has_baseline or asked.of_cemetery:
        return table, None, {}
    if source is not None and (asked.baseline_sheet or not _is_same_file(source, table.path)):
        cells = read_table(
            source, asked.baseline_sheet, expected=[*first], section=SECOND_TABLE, tidy=True
        )
        cells = cells if cells.path else replace(cells, name="the baseline")
        own = read_specimens(
            replace(_rows(cells, asked.baseline_rows), section=SECOND_TABLE), first
        )
        check_alike(name := next(iter(first)), table, own)
        _check_apart(table, own, name)
        if len(own.dropped):
            message = f"{own.name}: left out, with no measurement: {some(own.dropped['id'])}."
            warnings.warn(message, IsoscapeWarning, stacklevel=5)
        return table, own, {}
    if not asked.baseline_rows:
        raise _judged_by_themselves(table.name)
    chosen = _rows(table.cells(), asked.baseline_rows)
    if len(rows := set(chosen.frame.index)) == len(table.used):
        raise _judged_by_themselves(table.name)
    roles = {it: ("baseline", chosen.filters[it]) for it in map(chosen.column, asked.baseline_rows)}
    return table.only({it.row for it in table.used} - rows), table.only(rows), roles


def _rows(cells: Table, chosen: Where) -> Table:
    """Commas part the values, unless a cell holds the whole text."""
    parted = {
        name: [
            part.strip()
            for text in several(values)
            for part in (
                [text]
                if cells.frame[cells.column(name)].map(label_key).eq(label_key(text)).any()
                else text.split(",")
            )
        ]
        for name, values in (chosen or {}).items()
    }
    return keep_rows(replace(cells, section=None), parted, "baseline_rows")


def _is_same_file(source: TableSource, path: Path | None) -> bool:
    if isinstance(source, pd.DataFrame) or not (other := local_path(source)).exists():
        return False
    return bool(path and path.samefile(other))


def _check_apart(table: Specimens, own: Specimens, isotope: str) -> None:
    tested = {(it.id, it.values.get(isotope)) for it in table.used}
    if sum((it.id, it.values[isotope]) in tested for it in own.used) > len(own.used) / 2:
        raise _judged_by_themselves(own.name)


def _judged_by_themselves(name: str) -> IsoscapeError:
    return IsoscapeError(
        f"The baseline in {name} is also among the specimens, which cannot be judged by "
        f"themselves. Choose the baseline's rows of one table with {option('baseline_rows')}, or "
        f"pass {option('baseline', CEMETERY)} to compare each specimen with the others."
    )


def _published(
    given: Band | Mapping[str, Band] | None,
    sites: Sequence[NamedSite],
    mapped: Mapping[str, Quantity],
) -> dict[str, Band]:
    if given is None:
        return {}
    names = {label_key(it.name): it.name for it in sites}
    ranges = given if isinstance(given, Mapping) else dict.fromkeys(names, given)
    quantity = next(iter(mapped.values()))
    for name, ends in ranges.items():
        if label_key(name) not in names:
            raise IsoscapeError(
                f"{option('range')} names {name!r}; the sites are {some(names.values())}."
            )
        if len(ends) != 2 or not quantity.possible[0] <= ends[0] < ends[1] <= quantity.possible[1]:
            raise IsoscapeError(
                f"{option('range')} takes the low and then the high end of a range of "
                f"{quantity.label}, not {', '.join(map(str, ends))}."
            )
    return {names[label_key(name)]: (low, high) for name, (low, high) in ranges.items()}
