"""The global compilation as sites by survey, for the benchmarks that leave surveys out."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

import isoscape
from benchmarks.processes import SHARED
from isoscape import sphere
from isoscape.evaluation.scores import interval_scores
from isoscape.evaluation.sites import GPS_ERROR_KM
from isoscape.forest.calibration import KNOTS
from isoscape.mapping.inputs import Inputs
from isoscape.recipe import SamplesSpec
from isoscape.tables import read_table

WORKBOOK = SHARED / "data/samples/bataille_2020.xlsx"
GEMAS, IRELAND = "762", "756"
WESTERN_COUNTRIES = ["France", "United Kingdom", "Germany", "Denmark", "Netherlands"]
NOT_OF_THE_LAND = ["water", "fish", "rock", "dust"]


@dataclass(frozen=True)
class Compilation:
    inputs: Inputs
    rows: pd.DataFrame
    """The samples, with their `survey` and `country`."""

    def sites_of(self, rows: pd.DataFrame, inputs: Inputs | None = None) -> pd.DataFrame:
        """The median of these samples at each place, with the covariates of a map that holds it."""
        sites = rows.groupby(["lon", "lat"], as_index=False)["sr87_sr86"].median()
        if inputs is None:
            return sites.merge(self.inputs.sites[["lon", "lat", *self.inputs.covariates]])
        return with_covariates(sites, inputs)

    def survey(self, name: str) -> pd.DataFrame:
        return self.rows[self.rows["survey"] == name]

    def largest_surveys(self, count: int) -> list[str]:
        """By their sites of plants, soils and animals."""
        land = self.rows[~self.rows["substrate"].isin(NOT_OF_THE_LAND)]
        sizes = land.drop_duplicates(["survey", "lon", "lat"])["survey"].value_counts()
        return list(sizes.index[:count])


@cache
def compilation(bounds: tuple[float, ...] | None = None) -> Compilation:
    """The workbook's whole `Database` sheet on the world's recipe, cut to some bounds."""
    recipe = isoscape.read_recipe(SHARED / "recipes/world.toml")
    region = recipe.region.model_copy(update={"bounds": bounds or recipe.region.bounds})
    samples = SamplesSpec(path=WORKBOOK, sheet="Database")
    inputs = isoscape.gather(recipe.model_copy(update={"region": region, "samples": samples}))
    cells = read_table(WORKBOOK, "Database").frame
    survey = cells["Source.of.data.reference.ID"].str.removesuffix(".0")
    return Compilation(inputs, inputs.samples.rows.assign(survey=survey, country=cells["Country"]))


def with_covariates(places: pd.DataFrame, inputs: Inputs) -> pd.DataFrame:
    """Those places that are on the map, with their covariates."""
    places = places[inputs.stack.maps(places["lon"], places["lat"])].reset_index(drop=True)
    return places.join(inputs.stack.at(places["lon"], places["lat"])).dropna()


def km_between(places: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    return sphere.nearest_km(sphere.unit_vectors(places), sphere.unit_vectors(others))


def apart_from(sites: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Without the places of `others`, since some samples appear under two references."""
    return sites[km_between(sites, others) > GPS_ERROR_KM]


def fit(inputs: Inputs, sites: pd.DataFrame, trees: int, **keywords) -> isoscape.Model:
    """As a build fits, on some sites."""
    keywords.setdefault("mapped_points", inputs.mapped_points)
    return isoscape.Model(trees, categorical=inputs.categorical, workers=1).fit(
        sites[list(inputs.covariates)],
        sites["sr87_sr86"],
        lon=sites["lon"],
        lat=sites["lat"],
        **keywords,
    )


def scores(model: isoscape.Model, sites: pd.DataFrame) -> dict[str, float]:
    """How a model does on sites that it has not seen."""
    quantiles = model.forest_.distribution(sites, KNOTS)[1]
    found = interval_scores(sites["sr87_sr86"].to_numpy(), quantiles)
    maps = model.predict_maps(sites)
    inside = sites["sr87_sr86"].between(maps["lower95"], maps["upper95"])
    return {
        "sites": len(sites),
        **{name: found[name] for name in ("coverage68", "coverage95", "width95", "crps")},
        "veiled": (maps["applicability"] > 1).mean(),
        "missed_unveiled": (~inside & (maps["applicability"] <= 1)).mean(),
    }


def show(title: str, rows: dict, pooled: bool = False) -> None:
    table = pd.DataFrame.from_dict(rows, orient="index")
    if pooled:
        means = table.mul(table["sites"], axis=0).sum() / table["sites"].sum()
        table.loc["pooled"] = {**means, "sites": table["sites"].sum()}
    print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format, na_rep='')}", flush=True)
