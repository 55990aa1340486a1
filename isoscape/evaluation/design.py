"""Which sites a model is tested on, in which folds, and how much each weighs in training."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from isoscape import sphere
from isoscape.degrees import points_around
from isoscape.errors import IsoscapeError
from isoscape.evaluation.folds import SpatialFolds, distances_to_training, grouped_spatial_folds
from isoscape.evaluation.sites import (
    FEWEST_SITES,
    check_groups,
    check_mapped_points,
    check_origins,
    repeated_rows,
    site_groups,
)
from isoscape.forest.cross_validation import FOLDS, NO_FOLD, grouped_folds
from isoscape.recipe import ModelSpec

FEWEST_TESTED, FEWEST_SCORED = 150, 50
"""Where a map holds fewer places than these, the nearest of the background make up the number."""
WEIGHT_KM = 500
NEAR_MAP_KM = 100
"""Scores at sites farther from a map than this say little about it."""
OWN_SURVEY = "(your samples)"


@dataclass(frozen=True, eq=False)
class Origins:
    """Where sites are and whose they are. Each array has a value per site."""

    places: pd.DataFrame
    mapped_points: pd.DataFrame
    survey: np.ndarray
    """Its name, or an empty text."""
    background: np.ndarray
    cell_km: float

    @classmethod
    def of(
        cls,
        places: pd.DataFrame,
        mapped_points: pd.DataFrame | None = None,
        survey: ArrayLike | None = None,
        background: ArrayLike | None = None,
        cell_km: float = 1.0,
    ) -> Self:
        """Checked. By default the map is the box around the user's own sites."""
        places = places[["lon", "lat"]].reset_index(drop=True)
        names, others = check_origins(survey, background, len(places))
        if not cell_km > 0:
            raise IsoscapeError(f"cell_km must be above zero, not {cell_km}.")
        if others.any():
            names = np.where((names == "") & ~others, OWN_SURVEY, names)
        if mapped_points is None:
            mapped_points = pd.DataFrame(points_around(places if others.all() else places[~others]))
        return cls(places, check_mapped_points(mapped_points), names, others, cell_km)

    @cached_property
    def km_from_map(self) -> np.ndarray:
        """Zero for the user's own sites, and for others that lie among the mapped points."""
        points, mapped = map(sphere.unit_vectors, (self.places, self.mapped_points))
        km = sphere.nearest_km(points, np.vstack([mapped, points[~self.background]]))
        spacing = np.median(sphere.neighbour_km(mapped)) if len(mapped) > 1 else 0
        return np.where(km <= spacing, 0, km)


@dataclass(frozen=True, eq=False)
class FoldPlan:
    """The plan of a validation. Each array has a value per site."""

    schemes: dict[str, np.ndarray]
    """The folds of each kind. A site with `NO_FOLD` is always trained on."""
    groups: np.ndarray
    """Sites with the same number are as good as one."""
    scored: np.ndarray
    """Whether the site counts in the headline scores."""
    origins: Origins | None = None
    spatial: SpatialFolds | None = None
    weights: np.ndarray | None = None
    """With a background, the share of the trees that learn from each site."""
    km: dict[str, np.ndarray] = field(default_factory=dict)
    """In each kind of fold, the distance from a held-out site to the nearest training site."""

    @property
    def tested(self) -> np.ndarray:
        """Whether the site is held out in the random and the spatial folds."""
        return self.schemes["random"] != NO_FOLD

    @property
    def nearby(self) -> np.ndarray:
        """Whether the site is scored, or is tested and lies in or near the map."""
        km = self.origins.km_from_map if self.origins else 0
        return self.scored | (self.tested & (km <= NEAR_MAP_KM))

    def distances(self, scheme: str) -> np.ndarray:
        """`km`, or zeros for sites without places."""
        return self.km.get(scheme, np.zeros(len(self.groups)))

    @classmethod
    def without_places(cls, table: pd.DataFrame, ratios: np.ndarray, seed: int) -> Self:
        """Random folds of all the sites."""
        groups = repeated_rows(table, ratios)
        folds = grouped_folds(groups, seed)
        return cls({"random": folds}, groups, np.ones(len(groups), bool))

    @classmethod
    def of(cls, origins: Origins, table: pd.DataFrame, spec: ModelSpec) -> Self:
        """Random and spatial folds of the map's region, and folds by survey if there are some."""
        groups = site_groups(origins.places, table, origins.cell_km)
        check_groups(groups)
        tested, scored, weights = region_of(origins, groups)
        members = pd.factorize(groups[tested])[0]
        spatial = grouped_spatial_folds(
            origins.places[tested], members, origins.mapped_points, spec.folds, spec.seed
        )
        schemes = {name: np.full(len(groups), NO_FOLD) for name in ("random", "spatial")}
        schemes["random"][tested] = grouped_folds(members, spec.seed)
        schemes["spatial"][tested] = spatial.labels
        design = cls(schemes, groups, scored, origins, spatial, weights)
        if (by_survey := _survey_folds(origins.survey, design.nearby)) is not None:
            schemes["surveys"] = by_survey
        points = sphere.unit_vectors(origins.places)
        km = {name: distances_to_training(points, folds) for name, folds in schemes.items()}
        spatial = replace(spatial, held_out_km=km["spatial"][tested])
        return replace(design, schemes=schemes, spatial=spatial, km=km)


def region_of(
    origins: Origins, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The sites to test on, those to report on, and the weights."""
    own = ~origins.background
    if own.all():
        return own, own, None
    km = origins.km_from_map
    by_group = pd.Series(km).groupby(groups).min().to_numpy()

    def nearest(fewest: int) -> np.ndarray:
        return by_group[groups] <= np.sort(by_group)[:fewest][-1]

    scored = own if len(set(groups[own])) >= FEWEST_SITES else nearest(FEWEST_SCORED)
    weights = np.where(own, 1.0, np.minimum(0.1 + 0.9 * np.exp(-km / WEIGHT_KM), 0.9))
    return nearest(FEWEST_TESTED), scored, weights


def _survey_folds(survey: np.ndarray, nearby: np.ndarray) -> np.ndarray | None:
    """A fold for each survey of the region. More than ten share folds, of about equal size."""
    sizes = pd.Series(survey[nearby & (survey != "")]).value_counts().sort_index()
    if len(sizes) < 2:
        return None
    totals, fold_of = np.zeros(FOLDS, int), {}
    for name, size in sizes.sort_values(ascending=False, kind="stable").items():
        fold_of[name] = totals.argmin()
        totals[fold_of[name]] += size
    folds = pd.Series(survey).map(fold_of).fillna(NO_FOLD).to_numpy(int, copy=True)
    for fold in range(FOLDS):
        if (folds != fold).sum() < FEWEST_SITES:
            folds[folds == fold] = NO_FOLD
    return None if (folds == NO_FOLD).all() else folds
