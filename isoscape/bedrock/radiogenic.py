"""The two-stage radiogenic model of Bataille and Bowen (2012), with its spread propagated."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import as_file, files
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaincinv, ndtri
from scipy.stats import qmc

from isoscape.bedrock.legend_text import packaged_toml
from isoscape.bedrock.vocabulary import rock_names
from isoscape.errors import IsoscapeError
from isoscape.tables import TableSource, heading_key, read_table

Floats: TypeAlias = NDArray[np.float64]

DECAY_PER_MYR = 1.3972e-5  # Villa et al. (2015)
RB87_SR86_PER_RB_SR = 2.89
CRUST_AGE = 3000
CRUST_INITIAL_RATIO = 0.701
QUARTILES = ("q1", "median", "q3")

# One less than a power of two, so that the draws are evenly spaced and hit each quartile.
_DRAWS = 511
_UNITS_AT_ONCE = 512
# At 2, the share of either rock in an even mixture is uniform between 0 and 1.
_EVENNESS = 2


@dataclass(frozen=True)
class Rock:
    """Quartiles of the Rb/Sr mass ratio of a rock and of its parent, which is None for seawater."""

    parent_rb_sr: tuple[float, ...] | None
    rb_sr: tuple[float, ...]
    sr_ppm: float


def ingrowth(rb_sr: ArrayLike, duration: ArrayLike) -> Floats:
    """The rise in 87Sr/86Sr over `duration` Myr at a Rb/Sr mass ratio."""
    return RB87_SR86_PER_RB_SR * np.asarray(rb_sr) * np.expm1(DECAY_PER_MYR * np.asarray(duration))


def seawater(age: ArrayLike) -> Floats:
    """The 87Sr/86Sr of seawater at an age in Ma.

    Parameters
    ----------
    age
        Ages in Ma.

    Returns
    -------
    numpy.ndarray
        A ratio for each age.

    Examples
    --------
    >>> round(float(isoscape.bedrock.seawater(0)), 4)
    0.7092
    """
    return np.interp(np.asarray(age, dtype=float), *_seawater_curve())


@cache
def _seawater_curve() -> tuple[Floats, Floats]:
    ages, ratios = np.concatenate(list(packaged_toml("seawater.toml").values())).T
    return ages.copy(), ratios.copy()


def quartiles(
    shares: tuple[tuple[str, float], ...], ages: Floats, rocks: Mapping[str, Rock]
) -> Floats:
    """Q1, median and Q3 of a mixture of rocks, for each row of youngest and oldest `ages`.

    The ratio is worked out at a fixed, even set of draws of the age, both Rb/Sr ratios and the
    proportions, so a unit's result depends on nothing but the unit.
    """
    parent, own, marine = _mixed_draws(shares, rocks)
    result = np.empty((len(ages), 3))
    for start in range(0, len(ages), _UNITS_AT_ONCE):
        youngest, oldest = ages[start : start + _UNITS_AT_ONCE].T[:, :, np.newaxis]
        age = youngest + (oldest - youngest) * _uniform(0)
        ratio = (1 - marine) * CRUST_INITIAL_RATIO + ingrowth(own, age)
        ratio += ingrowth(parent, np.maximum(CRUST_AGE - age, 0))
        if marine.any():
            ratio += marine * seawater(age)
        ratio.sort(axis=1)
        result[start : start + _UNITS_AT_ONCE] = ratio[:, _DRAWS // 4 :: _DRAWS // 4 + 1]
    return result


def _mixed_draws(shares: tuple[tuple[str, float], ...], rocks: Mapping[str, Rock]) -> Floats:
    """Draws of the parent's Rb/Sr, the rock's Rb/Sr and the fraction of Sr that is marine.

    The model is linear in all three, so the rocks can be mixed before the age comes in.
    """
    strontium, draws = [], []
    for dimension, (name, share) in enumerate(shares, start=3):
        rock = rocks[name]
        strontium.append(rock.sr_ppm * _amounts(share, dimension))
        parent = _skewed(rock.parent_rb_sr, 1) if rock.parent_rb_sr else np.zeros(_DRAWS)
        draws.append([parent, _skewed(rock.rb_sr, 2), np.full(_DRAWS, not rock.parent_rb_sr)])
    weights = np.array(strontium) / np.sum(strontium, axis=0)
    return (weights[:, np.newaxis] * np.array(draws)).sum(axis=0)


@lru_cache(1024)
def _amounts(share: float, dimension: int) -> Floats:
    """Draws of a rock's part in a mixture, before they are scaled to a sum of 1."""
    return gammaincinv(_EVENNESS * share, _uniform(dimension))


def _skewed(given: tuple[float, ...], dimension: int) -> Floats:
    """Draws from the two half log-normals that have the given quartiles."""
    q1, median, q3 = given
    score = ndtri(_uniform(dimension)) / ndtri(0.75)
    return median * np.where(score < 0, median / q1, q3 / median) ** score


@cache
def _uniform(dimension: int) -> Floats:
    """One coordinate of the Sobol sequence, without its first point, which is zero."""
    return qmc.Sobol(dimension + 1, scramble=False).random(_DRAWS + 1)[1:, dimension]


def read_parameters(source: TableSource | None = None) -> dict[str, Rock]:
    """The rocks of the built-in table, with those that `source` lists replaced."""
    return _built_in() | ({} if source is None else _read_rocks(source))


@cache
def _built_in() -> dict[str, Rock]:
    with as_file(files(__package__) / "parameters.csv") as path:
        return _read_rocks(path)


def _read_rocks(source: TableSource) -> dict[str, Rock]:
    table = read_table(source, expected=["rock"])
    known = {heading_key(name): name for name in rock_names()}
    parents, owns = (
        np.column_stack([table.numbers(f"{stage}_{quartile}") for quartile in QUARTILES])
        for stage in ("parent", "rock")
    )
    origins = table.frame[table.column("origin")].str.lower()
    strontium = table.numbers("sr_ppm")
    rocks: dict[str, Rock] = {}
    names = table.frame[table.column("rock")]
    for row, written, parent, own in zip(names.index, names, parents, owns, strict=True):
        name = known.get(heading_key(written), "")
        marine = origins[row] == "seawater"
        rules = {
            f"{written!r} is not one of {', '.join(sorted(known.values()))}": name,
            f"{written!r} is listed twice": name not in rocks,
            "origin must be crust or seawater": marine or origins[row] == "crust",
            "Rb/Sr must satisfy 0 < q1 <= median <= q3": _ordered(own)
            and (marine or _ordered(parent)),
            "sr_ppm must be above 0": strontium[row] > 0,
        }
        for rule, holds in rules.items():
            if not holds:
                raise IsoscapeError(f"{table.name}, row {row}: {rule}.")
        rocks[name] = Rock(None if marine else tuple(parent), tuple(own), strontium[row])
    return rocks


def _ordered(given: Floats) -> bool:
    return bool(0 < given[0] <= given[1] <= given[2])
