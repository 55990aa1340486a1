"""Whether a table of sites can be cross-validated."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from isoscape.degrees import wrap_longitudes
from isoscape.errors import IsoscapeError
from isoscape.forest.cross_validation import FOLDS
from isoscape.forest.fitting import MOST_SITES
from isoscape.samples.ratios import PLAUSIBLE_RATIOS
from isoscape.tables import spelt_alike

FEWEST_SITES = FOLDS
FEWEST_PLACES = 5


def check_sites(
    sites: pd.DataFrame, covariates: Sequence[str], mapped_points: pd.DataFrame
) -> None:
    """Stop unless a table with `lon`, `lat`, `sr87_sr86` and covariates can make a map."""
    for name in ("lon", "lat", "sr87_sr86", *covariates):
        if name not in sites:
            raise IsoscapeError(f"The sites have no column {name!r}.")
    check_table(sites[list(dict.fromkeys(["lon", "lat", *covariates]))], sites["sr87_sr86"].values)
    if mapped_points.empty:
        raise IsoscapeError("No cell would be mapped; check the region's bounds and mask.")


def check_table(table: pd.DataFrame, ratios: np.ndarray) -> None:
    """Stop unless there are enough sites, each with a number in every column and a ratio."""
    if len(ratios) != len(table):
        raise IsoscapeError(f"Give one ratio per site: {len(ratios)} ratios, {len(table)} sites.")
    if not FEWEST_SITES <= len(table) <= MOST_SITES:
        fix = "add samples or widen" if len(table) < FEWEST_SITES else "thin them or narrow"
        raise IsoscapeError(
            f"A model needs {FEWEST_SITES} to {MOST_SITES:,} sites, and there are {len(table):,}; "
            f"{fix} the region."
        )
    check_names(table)
    for name, column in [*table.items(), ("sr87_sr86", ratios)]:
        numbers = pd.to_numeric(pd.Series(np.asarray(column)), errors="coerce").astype(float)
        if len(gaps := table.index[~np.isfinite(numbers.to_numpy())]):
            raise IsoscapeError(
                f"Site {gaps[0]} has no number for {name} (NaN, inf or text); fill it or drop it."
            )
    if len(np.unique(ratios)) == 1:
        raise IsoscapeError("Every site has the same ratio; check the ratio's column and decimals.")


def check_ratios(sites: pd.Index, ratios: np.ndarray, isotope: str) -> None:
    """Stop at a value that cannot be a strontium ratio, such as a code for no value."""
    if isotope != "sr87_sr86":
        raise IsoscapeError(f"isotope is 'sr87_sr86' or None, not {isotope!r}.")
    low, high = PLAUSIBLE_RATIOS
    if len(wrong := np.flatnonzero((ratios < low) | (ratios > high))):
        raise IsoscapeError(
            f"Site {sites[wrong[0]]} has {ratios[wrong[0]]:g}, which is no 87Sr/86Sr ratio ({low} "
            f"to {high}); correct it or drop it. For other quantities, give isotope=None."
        )


def check_names(table: pd.DataFrame) -> None:
    """Stop if two columns have one name."""
    for name in table.columns[table.columns.duplicated()]:
        raise IsoscapeError(f"Two columns are called {name!r}; keep one.")


def check_places(lon: ArrayLike | None, lat: ArrayLike | None, count: int) -> pd.DataFrame:
    """A table of `lon` and `lat`, if they are degrees and there are `count` of each."""
    if np.shape(lon) != (count,) or np.shape(lat) != (count,):  # type: ignore[arg-type]
        raise IsoscapeError(f"Give both lon and lat, each with a value for all {count:,} sites.")
    places = pd.DataFrame({"lon": np.asarray(lon, float), "lat": np.asarray(lat, float)})
    if not (places["lon"].between(-180, 360) & places["lat"].between(-90, 90)).all():
        cause = "in metres" if places.abs().max(axis=None) > 360 else "swapped"
        raise IsoscapeError(f"lon and lat must be degrees, with no gaps; are they {cause}?")
    return places.assign(lon=wrap_longitudes(places["lon"].to_numpy()))


def check_mapped_points(points: pd.DataFrame) -> pd.DataFrame:
    """Their `lon` and `lat`, if there are any."""
    if not ("lon" in points and "lat" in points and len(points["lon"])):
        raise IsoscapeError("mapped_points needs the columns lon and lat, and at least one row.")
    return check_places(points["lon"], points["lat"], len(points["lon"]))


def check_groups(groups: np.ndarray) -> None:
    """Stop unless the sites lie in enough places, given their `site_groups`."""
    if (count := groups.max() + 1) < FEWEST_PLACES:
        where = "one place" if count == 1 else f"{count} places"
        raise IsoscapeError(
            f"The {len(groups):,} sites lie in only {where}, since sites in one cell or within GPS "
            f"error are as one, and a model needs {FEWEST_PLACES}; add samples from elsewhere or a "
            "background, or give a finer resolution."
        )


def check_origins(
    survey: ArrayLike | None, background: ArrayLike | None, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each site's survey as text, empty if unknown, and whether the site is of the background."""
    for name, values in (("survey", survey), ("background", background)):
        if values is not None and np.shape(values) != (count,):
            raise IsoscapeError(f"{name} needs a value for each of the {count:,} sites.")
    names = pd.Series([""] * count if survey is None else np.asarray(survey, object), dtype=object)
    others = pd.Series(np.zeros(count, bool) if background is None else np.asarray(background))
    if not others.isin([True, False, 0, 1]).all():
        raise IsoscapeError("background must be True or False at every site.")
    texts = pd.Series([str(it).strip() for it in names.fillna("")], dtype=object)
    return spelt_alike(texts).to_numpy(object), others.to_numpy(bool)
