"""Several tables of samples as one, in which each row knows its table and counts once."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from threading import Lock
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached
from scipy.spatial import KDTree

from isoscape import sphere
from isoscape.degrees import EARTH_RADIUS_KM, Bounds, in_bounds, with_margin
from isoscape.errors import IsoscapeError
from isoscape.isotopes import Quantity
from isoscape.recipe import SamplesSpec
from isoscape.recipe.entries import entries
from isoscape.runtime.storage.memory import content_checksum
from isoscape.samples.coordinates import OnLand
from isoscape.samples.reading import read_samples
from isoscape.samples.rows import Samples
from isoscape.tables import heading_key, label_key, spelt_alike
from isoscape.tables.table import row_place

Tables: TypeAlias = dict[str, Samples]
"""Each table by its key in the recipe, the user's own first."""

SAME_PLACE_KM = 0.02
ROUNDED_PLACE_KM = 1.5
"""A compilation may have rounded a place to a hundredth of a degree, or to a minute."""
REACH_KM = 100
"""The user's own samples help to make a map from this far beyond its bounds."""
_VALUE_STEPS = np.array([0.01, 0.1, 1, 10])
"""To which a value may have been rounded, in units of its last meaningful digit."""
_SAVED_SLACK = 1 / 300
"""Whole minutes that were saved with four decimals miss by up to this part of a minute."""
_DEGREE_STEPS = (1e-4, 1 / 3600, 1e-3, 1e-2, 1 / 60)
_COARSEST_DEGREES = 0.1
_MOST_NAMESAKES = 20
_BY_CHANCE, _MOST = 2, 0.8


class Tally(NamedTuple):
    """What became of the user's own tables, or of the background's."""

    background: bool
    sites: int
    samples: int
    dropped: int
    remarks: int


def is_background(key: str) -> bool:
    """Whether a table's key is one of `[background]`."""
    return key.startswith("background")


def read_listed(key: str, spec: SamplesSpec, quantity: Quantity) -> Samples:
    """One of a recipe's tables, whose rows gain `background` and `credit`."""
    # A user's own table may have warnings to give each time.
    if spec.name not in entries():
        return _read(key, spec, quantity)
    return copy.deepcopy(_read_once(key, spec, quantity))


def table_content(key: str, spec: SamplesSpec, quantity: Quantity) -> tuple:
    """All that `read_listed` depends on."""
    return key, spec.model_dump_json(), content_checksum(spec.path), quantity


@cached(LRUCache(2), table_content, Lock())
def _read_once(key: str, spec: SamplesSpec, quantity: Quantity) -> Samples:
    return _read(key, spec, quantity)


def _read(key: str, spec: SamplesSpec, quantity: Quantity) -> Samples:
    samples = read_samples(spec, key.partition("[")[0], quantity)
    citations = {label_key(survey): text for survey, text in (spec.citations or {}).items()}
    surveys = samples.rows["survey"]
    cited = surveys.map(
        {it: citations.get(label_key(it), spec.credit or "") for it in surveys.unique()}
    )
    rows = samples.rows.assign(background=is_background(key), credit=cited)
    return replace(samples, rows=rows)


def read_tables(specs: Mapping[str, SamplesSpec], quantity: Quantity) -> Tables:
    """The tables, whose rows gain `table` and `line`. Among several, each is a survey at least."""
    names = {key: spec.name or spec.path.name for key, spec in specs.items()}
    uses, tables = Counter(map(label_key, names.values())), {}
    for key, spec in specs.items():
        name = names[key] if uses[label_key(names[key])] == 1 else f"{names[key]} ({key})"
        samples = read_listed(key, spec, quantity)
        lines = [row_place(row, samples.sheets) for row in samples.rows.index]
        rows = samples.rows.assign(table=name, line=lines)
        if len(specs) > 1 and (rows["survey"] == "").all():
            rows["survey"] = spec.name or name
        tables[key] = replace(samples, rows=rows, name=name)
    return _with_shared_surveys(tables, specs) if len(tables) > 1 else tables


def _with_shared_surveys(tables: Tables, specs: Mapping[str, SamplesSpec]) -> Tables:
    """A survey's name means the same in every table, but its number only within its own file."""
    surveys = pd.concat({key: it.rows["survey"] for key, it in tables.items()})
    keys = surveys.index.get_level_values(0)
    files = pd.Series([specs[key].path for key in keys], surveys.index)
    surveys = spelt_alike(surveys)
    clashes = surveys.str.isdigit() & (files.groupby(surveys).transform("nunique") > 1)
    names = {specs[key].path: tables[key].name for key in reversed(tables)}
    surveys = surveys.mask(clashes, surveys + " in " + files.map(names).astype(str))
    return {
        key: replace(it, rows=it.rows.assign(survey=surveys[key])) for key, it in tables.items()
    }


def within_region(tables: Tables, bounds: Bounds, on_land: OnLand | None = None) -> Tables:
    """Drop the user's rows beyond `REACH_KM` of the bounds. It is an error if none is left."""
    own = {key: samples for key, samples in tables.items() if not is_background(key)}
    far = {key: it.reasons_outside(bounds, on_land, REACH_KM) for key, it in own.items()}
    if own and all(len(far[key]) == len(it.rows) for key, it in own.items()):
        raise next(it.none_within(bounds, far[key]) for key, it in own.items())
    return tables | {key: replace(it.without(far[key]), bounds=bounds) for key, it in own.items()}


def just_outside(rows: pd.DataFrame, bounds: Bounds) -> pd.DataFrame:
    """Those of the user's own rows that are used though they lie outside the bounds."""
    return rows[~_inside(rows, bounds) & _inside(rows, with_margin(bounds, REACH_KM))]


def counted_once(tables: Tables) -> Tables:
    """Drop each sample that an earlier table has too, or that the recipe excludes from one.

    A row that is excluded from a later table may be so as a copy, and the first then stays.
    """
    kept: Tables = {}
    for key, samples in tables.items():
        loosely = is_background(key)
        for earlier in kept.values():
            same = _also_in(samples, earlier.rows, loosely=loosely)
            samples = samples.without(pd.Series(f"the same sample is in {earlier.name}", same, str))
        for other, it in tables.items():
            if other != key and (loosely or not is_background(other)):
                same = _also_in(samples, it.excluded, loosely=loosely)
                why = pd.Series(f"the recipe excludes the same sample from {it.name}", same, str)
                samples = (
                    samples.without(why) if loosely or other in kept else samples.remarking(why)
                )
        kept[key] = samples
    return kept


def combined(tables: Tables) -> Samples:
    """All the tables as one. The lists of dropped and suspect rows name each row's table."""
    parts = list(tables.values())
    dropped = pd.concat([it.dropped.assign(table=it.name) for it in parts], ignore_index=True)
    remarks = pd.concat([it.remarks.assign(table=it.name) for it in parts], ignore_index=True)
    if len(parts) == 1:
        return replace(parts[0], dropped=dropped, remarks=remarks)
    return replace(
        parts[0],
        rows=pd.concat([it.rows for it in parts], ignore_index=True),
        dropped=dropped,
        remarks=remarks,
        columns=pd.concat([it.columns.assign(table=it.name) for it in parts], ignore_index=True),
        name=", ".join(it.name for it in parts),
        sheets=(),
    )


def tallies_of(tables: Tables) -> tuple[Tally, ...]:
    """One for the user's own tables and one for the background, where there are any."""
    found = []
    for background in sorted({*map(is_background, tables)}):
        part = combined({key: it for key, it in tables.items() if is_background(key) == background})
        sites = len(part.rows.drop_duplicates(["lon", "lat"]))
        found.append(Tally(background, sites, *map(len, (part.rows, part.dropped, part.remarks))))
    return tuple(found)


def of_own_files(samples: Samples, listing: pd.DataFrame) -> pd.DataFrame:
    """Its `columns`, `dropped` or `remarks` without the catalogue's, which need no second look."""
    tables = listing.get("table", pd.Series(samples.name, listing.index))
    return listing[~(tables.isin(list(entries())) | (samples.name in entries()))]


def pooled_sites(samples: Samples) -> pd.DataFrame:
    """The user's sites and then the background's, so that neither changes the other's medians."""
    parts = []
    for background, rows in samples.rows.groupby("background"):
        cited = rows[rows["credit"] != ""].drop_duplicates(["lon", "lat", "credit"])
        credits = cited.groupby(["lon", "lat"])["credit"].agg(" | ".join)
        sites = replace(samples, rows=rows).sites().assign(background=background)
        parts.append(sites.join(credits, on=["lon", "lat"]).fillna({"credit": ""}))
    if not parts:
        raise IsoscapeError(f"{samples.name}: no sample can be used.")
    return pd.concat(parts, ignore_index=True).astype({"credit": str})


def _inside(rows: pd.DataFrame, bounds: Bounds) -> np.ndarray:
    return in_bounds(bounds, rows["lon"].to_numpy(), rows["lat"].to_numpy())


def _also_in(samples: Samples, others: pd.DataFrame, *, loosely: bool) -> pd.Index:
    """The rows with the place and the ratio of one of the others, but for rounding.

    The user's own tables must not contradict each other on its name or its substrate. Other people
    rename both.
    """
    rows, quantity = samples.rows, samples.quantity
    if rows.empty or others.empty:
        return rows.index[:0]
    others = others.drop_duplicates(["lon", "lat", quantity.name, "id", "substrate"])
    rows, others = (
        it.assign(
            id=it["id"].map(label_key).map(heading_key),
            substrate=it["substrate"].map(label_key).str.removesuffix("s"),
            digits=it[quantity.name] / quantity.last_digit,
        )
        for it in (rows, others)
    )
    one, other = _likely_pairs(rows, others)
    km = sphere.arc_km(
        np.linalg.norm(sphere.unit_vectors(one) - sphere.unit_vectors(other), axis=1)
    )
    ids, substrates = ((one[it].to_numpy(), other[it].to_numpy()) for it in ("id", "substrate"))
    named_alike = (ids[0] == ids[1]) & (ids[0] != "")
    same = (km <= SAME_PLACE_KM) | _same_places(one, other, _DEGREE_STEPS)
    same |= (km <= ROUNDED_PLACE_KM) & (named_alike | loosely)
    same |= named_alike & _same_places(one, other, [_COARSEST_DEGREES])
    same &= _same_values(one["digits"].to_numpy(), other["digits"].to_numpy(), named_alike)
    # Where most of a table recurs, it was renumbered; chance repeats only a few values.
    matched = min(it.index[same].nunique() for it in (one, other))
    places = len(one.loc[same, ["lon", "lat"]].drop_duplicates())
    recur = places > _BY_CHANCE and matched > _MOST * min(len(rows), len(others))
    for first, second in () if loosely else (substrates,) if recur else (ids, substrates):
        same &= (first == second) | (first == "") | (second == "")
    return one.index[same].unique()


def _likely_pairs(rows: pd.DataFrame, others: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Rows side by side that are near in place and in ratio, or that have one name."""
    near = _tree(rows).sparse_distance_matrix(_tree(others), 1, p=np.inf, output_type="ndarray")
    first, second = (
        it[["id"]].assign(at=range(len(it))).groupby("id").head(_MOST_NAMESAKES)
        for it in (rows, others)
    )
    named = first.merge(second, on="id")
    return rows.iloc[np.r_[near["i"], named["at_x"]]], others.iloc[np.r_[near["j"], named["at_y"]]]


def _tree(rows: pd.DataFrame) -> KDTree:
    """Places and ratios, scaled so that two copies of a sample differ by at most 1 in each."""
    places = sphere.unit_vectors(rows) * EARTH_RADIUS_KM / (2 * ROUNDED_PLACE_KM)
    return KDTree(np.column_stack([places, rows["digits"] / _VALUE_STEPS[-1]]))


def _same_places(one: pd.DataFrame, other: pd.DataFrame, steps: Sequence[float]) -> np.ndarray:
    """Whether the first place may be the second rounded or cut short, or the reverse."""
    places = [it[["lon", "lat"]].to_numpy() for it in (one, other)]
    gaps, same = np.abs(places[0] - places[1]).max(axis=1), np.zeros(len(one), bool)
    for step in steps:
        first, second = (_is_multiple(it, step, _SAVED_SLACK).all(axis=1) for it in places)
        same |= (first != second) & (gaps < step)
    return same


def _same_values(one: np.ndarray, other: np.ndarray, named_alike: np.ndarray) -> np.ndarray:
    """Whether one may be the other rounded or, if they have one name, cut short."""
    same = np.abs(one - other) <= 1e-7
    for step in _VALUE_STEPS:
        rounded = _is_multiple(one, step) | _is_multiple(other, step)
        same |= rounded & (np.abs(one - other) <= np.where(named_alike, 0.99, 0.5) * step + 1e-7)
    return same


def _is_multiple(values: np.ndarray, step: float, slack: float = 1e-6) -> np.ndarray:
    return np.abs(values / step - np.rint(values / step)) < slack
