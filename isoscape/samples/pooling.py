"""Several tables of samples as one, in which each row knows its table and counts once."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from isoscape import sphere
from isoscape.degrees import EARTH_RADIUS_KM, Bounds, in_bounds
from isoscape.errors import IsoscapeError
from isoscape.recipe import SamplesSpec
from isoscape.recipe.entries import entries
from isoscape.samples.coordinates import OnLand, likely_slips
from isoscape.samples.reading import read_samples
from isoscape.samples.rows import Samples
from isoscape.tables.table import row_place

Tables: TypeAlias = dict[str, Samples]
"""Each table by its key in the recipe, the user's own first."""

SAME_PLACE_KM = 0.02
ROUNDED_PLACE_KM = 1.5
"""A compilation may have rounded a place to a hundredth of a degree, or to a minute."""
_DECIMALS = (7, 6, 5, 4)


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


def read_listed(key: str, spec: SamplesSpec) -> Samples:
    """One of a recipe's tables, whose rows gain `background` and `credit`."""
    samples = read_samples(spec, section=key.partition("[")[0])
    citations = spec.citations or {}
    cited = samples.rows["survey"].map(lambda survey: citations.get(survey, spec.credit or ""))
    rows = samples.rows.assign(background=is_background(key), credit=cited)
    return replace(samples, rows=rows)


def read_tables(specs: Mapping[str, SamplesSpec]) -> Tables:
    """The tables, whose rows gain `table` and `line`. Among several, each is a survey at least."""
    names = {key: spec.name or spec.path.name for key, spec in specs.items()}
    uses, tables = Counter(names.values()), {}
    for key, spec in specs.items():
        name = names[key] if uses[names[key]] == 1 else f"{names[key]} ({key})"
        samples = read_listed(key, spec)
        lines = [row_place(row, samples.sheets) for row in samples.rows.index]
        rows = samples.rows.assign(table=name, line=lines)
        if len(specs) > 1 and (rows["survey"] == "").all():
            rows["survey"] = names[key]
        tables[key] = replace(samples, rows=rows, name=name)
    return tables


def within_region(tables: Tables, bounds: Bounds, on_land: OnLand | None = None) -> Tables:
    """Drop the user's rows outside the bounds. It is an error if none of them is left."""
    own = {key: samples for key, samples in tables.items() if not is_background(key)}
    inside = {key: _inside(samples.rows, bounds).any() for key, samples in own.items()}
    kept = {}
    for key, samples in own.items():
        if inside[key] or not any(inside.values()):
            kept[key] = samples.within(bounds, on_land)
        else:
            reasons = "outside the region" + likely_slips(samples.rows, bounds, on_land)
            kept[key] = samples.without(reasons)
    return tables | kept


def counted_once(tables: Tables) -> Tables:
    """Drop each sample that an earlier table has too."""
    kept: Tables = {}
    for key, samples in tables.items():
        for earlier in kept.values():
            same = _also_in(samples.rows, earlier.rows, loosely=is_background(key))
            reasons = pd.Series(f"the same sample is in {earlier.name}", same, str)
            samples = samples.without(reasons)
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


def _also_in(rows: pd.DataFrame, earlier: pd.DataFrame, *, loosely: bool) -> pd.Index:
    """The rows with the place and the ratio of an earlier one, but for rounding.

    The user's own tables must not contradict each other on its name or its substrate. Other people
    rename both.
    """
    if rows.empty or earlier.empty:
        return rows.index[:0]
    km = ROUNDED_PLACE_KM if loosely else SAME_PLACE_KM
    earlier = earlier.drop_duplicates(["lon", "lat", "sr87_sr86", "id", "substrate"])
    pairs = _tree(rows, km).sparse_distance_matrix(
        _tree(earlier, km), 1, p=np.inf, output_type="ndarray"
    )
    one, other = rows.iloc[pairs["i"]], earlier.iloc[pairs["j"]]
    ratios = one["sr87_sr86"].to_numpy(), other["sr87_sr86"].to_numpy()
    same = np.abs(ratios[0] - ratios[1]) <= np.maximum(*map(_rounding, ratios))
    for column in () if loosely else ("id", "substrate"):
        labels = one[column].to_numpy(), other[column].to_numpy()
        same &= (labels[0] == labels[1]) | (labels[0] == "") | (labels[1] == "")
    return one.index[same].unique()


def _tree(rows: pd.DataFrame, km: float) -> KDTree:
    """Places and ratios, scaled so that two copies of a sample differ by at most 1 in each."""
    places = sphere.unit_vectors(rows) * EARTH_RADIUS_KM / km
    return KDTree(np.column_stack([places, rows["sr87_sr86"] * 10 ** _DECIMALS[-1]]))


def _rounding(ratios: np.ndarray) -> np.ndarray:
    """Half a unit of each ratio's last decimal."""
    half = np.zeros(len(ratios))
    for decimals in _DECIMALS:
        half[np.abs(ratios.round(decimals) - ratios) < 1e-12] = 0.5 * 10.0**-decimals
    return half + 1e-12
