"""The map of a river from its samples, and how well it predicts reaches that are left out."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from isoscape.builds.river import QUANTILE_COLUMNS
from isoscape.builds.stored import is_build, open_build
from isoscape.distribution.cells import STORED_LEVELS
from isoscape.distribution.maps import LEVELS, maps_of
from isoscape.errors import IsoscapeError, option
from isoscape.evaluation.folds import spatial_folds
from isoscape.forest.cross_validation import random_folds
from isoscape.isotopes import Quantity
from isoscape.rasters.lines import Reaches
from isoscape.rasters.source import RasterSource
from isoscape.rivers.model import Basin, Forecast, RiverFit
from isoscape.rivers.network import Network
from isoscape.runtime.parallel import parallel_map
from isoscape.runtime.progress import Progress
from isoscape.runtime.storage.addresses import Location
from isoscape.samples import Samples
from isoscape.stack.warp.cells import Cells
from isoscape.stack.warp.sampling import warp

MOST_ALONE, LARGE_NETWORK = 100, 20_000
"""With more sampled reaches, or more in all, they are left out in ten groups and not singly."""
LEAST_SKILL = 0.2
"""The share of the squared error of the other samples' mean that a map with skill removes."""

_FEWEST_WITH_CONCENTRATION = 3
"""Fewer than a table needs, since a fold leaves some out."""
_SLICES = tuple((np.arange(40) + 0.5) / 40)
"""A mean is that of these quantiles, since the far tail of a logarithm's t would swamp it."""


@dataclass(frozen=True, eq=False)
class Survey:
    """The samples on a network. `rows` is indexed by each one's place among the sampled reaches."""

    network: Network
    basin: Basin
    rows: pd.DataFrame
    quantity: Quantity

    @classmethod
    def of(cls, network: Network, samples: Samples, prior: np.ndarray | None) -> Self:
        """`prior` is a map's value at each reach."""
        sampled, places = np.unique(samples.rows["position"], return_inverse=True)
        trend = None if prior is None else np.log(prior - samples.quantity.possible[0])
        basin = Basin(network.flow, network.reaches.middles, sampled, trend)
        return cls(network, basin, samples.rows.set_axis(places), samples.quantity)

    def fit(self, rows: pd.DataFrame) -> tuple[RiverFit, RiverFit | None]:
        """For the ratio and for any concentration, which mixes by water and weights the ratio."""
        weights, floor = self.network.weights, self.quantity.possible[0]
        loads, amounts, measured = weights.water, None, rows.filter(["concentration"]).dropna()
        if weights.concentrations is not None:
            loads = loads * weights.concentrations
        elif measured.size and measured.index.nunique() >= _FEWEST_WITH_CONCENTRATION:
            amounts = self.basin.fit(measured["concentration"], weights.water, 0)
            loads = loads * np.exp(amounts.levels)
        values = rows[self.quantity.name].clip(floor + self.quantity.last_digit)
        return self.basin.fit(values, loads, floor), amounts

    def everywhere(self) -> pd.DataFrame:
        """Each reach's maps and stored quantiles, and any concentration with its SD."""
        ratios, amounts = self.fit(self.rows)
        forecast, weights = ratios.everywhere(), self.network.weights
        stored = forecast.quantiles(STORED_LEVELS, self.quantity.possible[1])
        columns = _maps(forecast, self.quantity.possible[1])
        if amounts:
            maps = _maps(amounts.everywhere(), 1000 * self.rows["concentration"].max())
            columns |= {"concentration": maps["median"], "concentration_sd": maps["sd"]}
        elif weights.concentrations is not None:
            load, water = self.network.flow.gathered(np.c_[ratios.weights, weights.water]).T
            columns["concentration"] = load / water
        return pd.DataFrame(columns | dict(zip(QUANTILE_COLUMNS, stored, strict=True)))

    def folds(self) -> dict[str, np.ndarray]:
        """By kind of test, each sampled reach's fold."""
        count, places = (
            len(self.basin.sampled),
            self.network.reaches.middles.iloc[self.basin.sampled],
        )
        is_small = count <= MOST_ALONE and len(self.network.flow) <= LARGE_NETWORK
        alone = np.arange(count) if is_small else random_folds(count, 0)
        return {"reaches": alone, "spatial": spatial_folds(places, places, "blocks").labels}

    def held_out(
        self, folds: np.ndarray, workers: int | None, stage: str, progress: Progress
    ) -> pd.DataFrame:
        """For each sample, what a fit that knows nothing of its fold predicts."""

        def predict(fold: int) -> pd.DataFrame:
            others = self.rows.drop(index=(hidden := np.flatnonzero(folds == fold)))
            maps = _maps(self.fit(others)[0].at_sampled(hidden), self.quantity.possible[1])
            plain = others[self.quantity.name].groupby(level=0).mean().mean()
            return pd.DataFrame(maps, hidden).assign(fold=fold + 1, others_mean=plain)

        parts = parallel_map(predict, [*np.unique(folds)], workers, stage, progress)
        return pd.concat(parts).loc[self.rows.index]


def scores(survey: Survey, held_out: pd.DataFrame) -> dict[str, Any]:
    """Each site counts once, however often it was sampled."""
    values, by_site = (
        survey.rows[survey.quantity.name].to_numpy(),
        survey.rows.groupby(["lon", "lat"]),
    )
    weights = 1 / by_site["id"].transform("size").to_numpy() / by_site.ngroups
    mean, lower, upper, plain = held_out[["mean", "lower95", "upper95", "others_mean"]].to_numpy().T
    error, plain_error = (weights @ np.square(it - values) for it in (mean, plain))
    return {
        "reaches": len(survey.basin.sampled),
        "sites": by_site.ngroups,
        "folds": held_out["fold"].nunique(),
        "rmse": float(np.sqrt(error)),
        "rmse_of_mean": float(np.sqrt(plain_error)),
        "r2": float(1 - error / (weights @ np.square(values - weights @ values))),
        "coverage95": round(float(weights @ ((lower <= values) & (values <= upper))), 9),
        "width95": float(weights @ (upper - lower)),
        "has_skill": bool(error <= (1 - LEAST_SKILL) * plain_error),
    }


def read_prior(
    path: Location, reaches: Reaches, quantity: Quantity
) -> tuple[np.ndarray, list[str]]:
    """A build's mean, or a raster's first band, along each reach; and a note on any gaps."""
    if isinstance(path, Path) and not path.exists():
        raise IsoscapeError(f"{path}: no such file or folder.")
    file = open_build(path).raster("mean", quickly=False) if is_build(path) else path
    source, places = RasterSource.plain(file), pd.concat(map(reaches.along, (1 / 6, 1 / 2, 5 / 6)))
    with closing(source.file):
        cells = Cells.holding(source.grid, places["lon"].to_numpy(), places["lat"].to_numpy())
        found = pd.Series(warp(source, cells, "nearest"), places.index, float)
    values = found.where(found.between(*quantity.mappable)).groupby(level=0).mean()
    if 2 * (gaps := values.isna().sum()) > len(values):
        raise IsoscapeError(
            f"{path} has no {quantity.label} at {gaps:,} of the {len(values):,} reaches; give "
            f"{option('prior')} a map of the whole basin."
        )
    notes = [f"The prior has no value at {gaps:,} reaches, which take its median."] * bool(gaps)
    return values.fillna(values.median()).clip(quantity.usual[0]).to_numpy(), notes


def _maps(forecast: Forecast, ceiling: float) -> dict[str, np.ndarray]:
    mean = sum(forecast.quantiles((it,), ceiling)[0] for it in _SLICES) / len(_SLICES)
    return maps_of(np.asarray(mean), forecast.quantiles(LEVELS, ceiling))
