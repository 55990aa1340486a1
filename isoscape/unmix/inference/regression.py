"""Fixed, random and continuous effects on the shares' log-ratios, laid out for the samplers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from isoscape.errors import IsoscapeError, option
from isoscape.tables import spelt_alike, stated_labels
from isoscape.tables.cells import is_blank
from isoscape.unmix.data.fingerprints import Fingerprints, split_names

OVERALL = "overall"
INTERCEPT, FIXED, SLOPE, RANDOM = range(4)
"""The kinds of coefficient. Those of the nth random factor are of the kind RANDOM + n."""

_MOST_COEFFICIENTS = 200
_CURVE_POINTS = 9


@dataclass(frozen=True, eq=False)
class Term:
    """A column of the targets, with the names of the groups that show its effect."""

    column: str
    kind: int
    cells: pd.Series  # each target's level, or its number
    values: pd.Index  # the levels, or the numbers at which shares are reported

    @property
    def shown(self) -> list[str]:
        """The values as text, with as many figures as it takes to tell them apart."""
        if self.kind != SLOPE:
            return list(self.values)
        texts = ([f"{value:.{figures}g}" for value in self.values] for figures in range(4, 18))
        return next(each for each in texts if len(set(each)) == len(each))

    @property
    def groups(self) -> list[str]:
        """The rows' names in groups.csv."""
        return [f"{self.column}={value}" for value in self.shown]

    @property
    def size(self) -> int:
        """The number of its coefficients."""
        return 1 if self.kind == SLOPE else len(self.values)

    def encode(self, values: pd.Series | pd.Index) -> np.ndarray:
        """Give the (coefficient, value) part of a design. Numbers count in SDs from their mean."""
        if self.kind == SLOPE:
            return ((values.to_numpy(float) - self.cells.mean()) / self.cells.std())[None]
        return np.eye(self.size)[:, self.values.get_indexer(values)]


@dataclass(frozen=True, eq=False)
class Regression:
    """An intercept and some terms. A log-ratio is the coefficients times a column of a design."""

    terms: tuple[Term, ...]
    notes: tuple[str, ...] = ()

    @property
    def targets(self) -> pd.Index:
        """The targets that take part."""
        return self.terms[0].cells.index

    @property
    def factors(self) -> list[str]:
        """The names of the random factors."""
        return [term.column for term in self.terms if term.kind >= RANDOM]

    @property
    def kinds(self) -> np.ndarray:
        """Each coefficient's kind."""
        return np.array([INTERCEPT, *(term.kind for term in self.terms for _ in range(term.size))])

    @property
    def fixed(self) -> np.ndarray:
        """Which coefficients are the levels of a fixed effect."""
        return self.kinds == FIXED

    @property
    def slopes(self) -> np.ndarray:
        """Which coefficients belong to a covariate."""
        return self.kinds == SLOPE

    @property
    def factor_numbers(self) -> np.ndarray:
        """Each coefficient's place among the random factors, or a negative number."""
        return (self.kinds - RANDOM).astype(np.int64)

    @property
    def only_fixed(self) -> bool:
        """Whether there is nothing but one fixed effect."""
        return [term.kind for term in self.terms] == [FIXED]

    @property
    def groups(self) -> list[str]:
        """The names of all groups. Beside a fixed effect, no overall share is defined."""
        overall = [] if FIXED in self.kinds else [OVERALL]
        return overall + [name for term in self.terms for name in term.groups]

    def design(self) -> np.ndarray:
        """Give the (coefficient, target) design."""
        parts = [term.encode(term.cells) for term in self.terms]
        return np.vstack([np.ones(parts[0].shape[1]), *parts])

    def group_design(self) -> np.ndarray:
        """Give the (coefficient, group) design, in which the other terms are at their middle."""
        blocks = [] if FIXED in self.kinds else [np.eye(len(self.kinds), 1)]
        for term in self.terms:
            parts = [_beside(term, other) for other in self.terms]
            blocks.append(np.vstack([np.ones(len(term.values)), *parts]))
        return np.hstack(blocks)

    def only(self, targets: np.ndarray) -> "Regression":
        """Keep the targets at these positions."""
        terms = tuple(replace(x, cells=x.cells.iloc[targets]) for x in self.terms)
        return replace(self, terms=terms)


def _beside(term: Term, other: Term) -> np.ndarray:
    """Give the part of the design of `term`'s groups that belongs to `other`."""
    if other is term:
        return term.encode(term.values)
    if SLOPE not in (term.kind, other.kind) and other.size < term.size:
        parents = other.cells.groupby(term.cells)
        if parents.nunique().max() == 1:
            return other.encode(parents.first()[term.values])
    return np.full((other.size, len(term.values)), (other.kind == FIXED) / other.size)


def regression_of(
    data: Fingerprints,
    by: str | None = None,
    random: Sequence[str] | str = (),
    covariate: Sequence[str] | str = (),
    apart: Collection[str] = (),
) -> Regression | None:
    """Read the effects from the targets' columns. "A/B" names a random A, and B within it.

    Targets that are set `apart`, or have a gap in one of those columns, take no part.
    """
    labels = [*([] if by is None else [by]), *columns_of(data, random)]
    columns = [_stated(data.detail(name)) for name in labels]
    columns += [data.detail_numbers(name) for name in _names(data, covariate)]
    if not columns:
        return None
    taking_part, notes = with_values(data, columns, apart, "the effects")
    data = data.only_targets(taking_part)
    terms = [] if by is None else [_factor(_levels(data, by), FIXED)]
    levels = {x.name: x for name in _names(data, random) for x in _nested_levels(data, name)}
    if terms and any(str(name).startswith(f"{terms[0].column}/") for name in levels):
        levels.pop(terms[0].column, None)  # it only says what the inner factor is nested in
    terms += [_factor(cells, RANDOM + number) for number, cells in enumerate(levels.values())]
    terms += [_slope(data, name) for name in _names(data, covariate)]
    _check(data, terms)
    return Regression(tuple(terms), notes + _doubtful_levels(data, labels))


def with_values(
    data: Fingerprints, columns: Sequence[pd.Series], apart: Collection[str], question: str
) -> tuple[pd.Index, tuple[str, ...]]:
    """Give the targets that have a value in each column, and notes that name the others."""
    kept, notes = data.targets.index.difference(list(apart), sort=False), []
    for cells in columns:
        gaps = kept[cells[kept].isna()]
        _check_gaps(data, data.detail(str(cells.name))[gaps])
        kept = kept.difference(gaps, sort=False)
        if kept.empty:
            raise IsoscapeError(
                f"{data.name}: no target is left for {question}, since {cells.name} is empty; "
                "fill it in."
            )
        if len(gaps):
            notes.append(f"Left out of {question}, for want of {cells.name}: {', '.join(gaps)}.")
    return kept, tuple(notes)


def _check_gaps(data: Fingerprints, cells: pd.Series) -> None:
    for target, cell in cells[stated_labels(cells) != ""].items():
        if not is_blank(cell):
            raise IsoscapeError(
                f"{data.name}: {cells.name} is {cell!r} for {target}, which is not a measured "
                "number; correct it, or empty the cell to leave that target out."
            )


def columns_of(data: Fingerprints, names: Sequence[str] | str) -> list[str]:
    """Give the headings that some names of effects stand for."""
    return [str(data.detail(x).name) for name in _names(data, names) for x in _split(data, name)]


def sort_levels(names: pd.Index) -> pd.Index:
    """Sort as R sorts a factor's levels: numbers by value, text whatever its case."""
    numbers = pd.to_numeric(names, errors="coerce")
    if numbers.notna().all():
        return names[np.argsort(numbers, kind="stable")]
    return pd.Index(sorted(names, key=lambda name: (str(name).casefold(), name)), name=names.name)


def _is_column(data: Fingerprints, name: str) -> bool:
    known = () if data.details is None else data.details.columns
    return name.strip().casefold() in {column.casefold() for column in known}


def _names(data: Fingerprints, names: Sequence[str] | str) -> list[str]:
    texts = [names] if isinstance(names, str) else names
    return [x for text in texts for x in ([text] if _is_column(data, text) else split_names(text))]


def _split(data: Fingerprints, name: str) -> list[str]:
    return [name] if _is_column(data, name) else name.split("/")


def _stated(cells: pd.Series) -> pd.Series:
    """A region may well be called "NA", so any word is a level."""
    return cells.mask(cells.str.fullmatch(r"\?*"))


def _doubtful_levels(data: Fingerprints, labels: list[str]) -> tuple[str, ...]:
    return tuple(
        f"{cells.name}={level} is taken as a level; if it marks a gap, empty those cells."
        for cells in map(data.detail, dict.fromkeys(labels))
        for level in cells[stated_labels(cells) == ""].unique()
    )


def _levels(data: Fingerprints, column: str) -> pd.Series:
    return spelt_alike(data.detail(column))


def _nested_levels(data: Fingerprints, name: str) -> list[pd.Series]:
    nested: list[pd.Series] = []
    for inner in (_levels(data, part) for part in _split(data, name)):
        if nested:
            inner = (nested[-1] + "/" + inner).rename(f"{nested[-1].name}/{inner.name}")
        nested.append(inner)
    return nested


def _factor(cells: pd.Series, kind: int) -> Term:
    return Term(str(cells.name), kind, cells, sort_levels(pd.Index(cells.unique())))


def _slope(data: Fingerprints, column: str) -> Term:
    cells = data.detail_numbers(column)
    values = np.unique(np.linspace(cells.min(), cells.max(), _CURVE_POINTS))
    return Term(str(data.detail(column).name), SLOPE, cells, pd.Index(values))


def _check(data: Fingerprints, terms: list[Term]) -> None:
    columns = [term.column for term in terms]
    for term in terms:
        if columns.count(term.column) > 1:
            raise IsoscapeError(f"{term.column} is named for two effects; choose one.")
        if len(term.values) < 2 and term.kind != FIXED:
            flag = option("covariate" if term.kind == SLOPE else "random")
            raise IsoscapeError(
                f"{data.name}: {term.column} is the same for every target, so it can have no "
                f"effect; leave it out of {flag}."
            )


def check_size(regression: Regression) -> None:
    """Refuse more coefficients than the samplers are made for."""
    if (count := len(regression.kinds) - 1) > _MOST_COEFFICIENTS:
        largest = max(regression.terms, key=lambda term: term.size)
        raise IsoscapeError(
            f"The effects have {count:,} levels and may have {_MOST_COEFFICIENTS}; merge levels of "
            f"{largest.column}, or give a column of numbers to {option('covariate')}."
        )
