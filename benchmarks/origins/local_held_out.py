"""The verdict and groups on Western Europe, with whole surveys left out.

    python -m benchmarks.origins.local_held_out

The surveys are dealt into five folds. Neither a fold's forest nor its calibration has seen a site
of the fold's surveys. A neighbourhood is a random twelfth of its cells, and the map for the groups
a random 5,000 cells. All else is the product's own encoding, likelihood, test and regions.
"""

import warnings

import numpy as np
import pandas as pd
from rasterio.windows import Window
from sklearn.model_selection import GroupKFold

import isoscape
from benchmarks.processes import SHARED
from isoscape.assignment import Landscape, Posterior, Specimen, Tissue
from isoscape.assignment.landscape.cells import CellSubset, MappedChunk
from isoscape.assignment.landscape.likelihood import Likelihood
from isoscape.assignment.locality.distributions import SIGNIFICANCE
from isoscape.assignment.locality.neighbourhood import Neighbourhood
from isoscape.assignment.locality.rule import LocalRule
from isoscape.distribution.cells import STORED_LEVELS, Quantiles, encode
from isoscape.isotopes import STRONTIUM

TREES, MAP_CELLS, NEAR_SHARE, SIZES = 500, 5000, 1 / 12, (1, 2, 5, 10)
LIKELIHOOD = Likelihood(("sr87_sr86",), (Tissue(),), np.eye(1), (STRONTIUM,))


def specimens(values):
    return [Specimen("", {"sr87_sr86": value}) for value in values]


def samples_by_site(sites):
    rows = pd.read_csv(SHARED / "data/samples/western_europe.csv", dtype={"reference": str})
    steps = np.abs(rows[["lon", "lat"]].to_numpy()[:, None] - sites[["lon", "lat"]].to_numpy())
    gaps = steps.sum(axis=2)
    return rows.assign(site=gaps.argmin(axis=1))[gaps.min(axis=1) < 1e-4]


def covariates_at(stack, flat):
    rows, columns = np.divmod(flat, stack.grid.shape[1])
    lon, lat = stack.grid.to_lonlat(rows + 0.5, columns + 0.5)
    mapped = stack.maps(lon, lat)
    lon, lat = lon[mapped], lat[mapped]
    return stack.at(lon, lat).assign(lon=lon, lat=lat).set_axis(flat[mapped]).dropna()


def draw_cells(inputs, random):
    """The covariates of cells near the sites, and of cells from all over the map."""
    grid = inputs.stack.grid
    near = np.zeros(grid.shape, bool)
    for row, column in np.array(grid.from_lonlat(*inputs.sites[["lon", "lat"]].values.T), int).T:
        near[max(row - 13, 0) : row + 14, max(column - 13, 0) : column + 14] = True
    close = np.flatnonzero(near & (random.random(grid.shape) < NEAR_SHARE))
    anywhere = np.sort(random.choice(near.size, 2 * MAP_CELLS, replace=False))
    table = covariates_at(inputs.stack, np.union1d(close, anywhere))
    return table[table.index.isin(close)], table[table.index.isin(anywhere)].sample(
        MAP_CELLS, random_state=0
    )


def landscape_of(grid, model, table, index, areas):
    levels = *STORED_LEVELS, 0.025, 0.975
    knots = model.forest_.distribution(table, levels)[1]
    layer = Quantiles.of(encode(knots[:-2], STRONTIUM), STRONTIUM, knots[-2:])
    window = Window(0, 0, *grid.shape[::-1])
    chunk = MappedChunk(window, np.asarray(index, "uint32"), areas, areas, (layer,))
    return Landscape(grid, LIKELIHOOD, [chunk])


def verdicts(landscape, sites, samples, migrants):
    for site in sites.itertuples():
        near = Neighbourhood(landscape, (site.lon, site.lat), 10)
        if near.cells:
            rule = LocalRule.of_map(near)
            own = samples["sr87_sr86"][samples["site"] == site.Index]
            values = {"sites": [site.sr87_sr86], "samples": own, "migrants": [next(migrants)]}
            for kind, ratios in values.items():
                for specimen in specimens(ratios):
                    yield kind, site.survey, bool(rule.test(specimen).excluded_by)


def groups(landscape, sites, samples, scatters, random):
    """Real groups where a site has enough samples, and resampled ones at every site."""
    for at, site in enumerate(sites.itertuples()):
        own = samples["sr87_sr86"][samples["site"] == site.Index].to_numpy()
        scatter = random.choice(scatters[random.integers(len(scatters))], max(SIZES))
        members = {
            "resampled": 0.7085 + 0.002 * np.sinh(STRONTIUM.scale.forward(site.sr87_sr86) + scatter)
        }
        if (most := max(size for size in (0, *SIZES) if size <= len(own))) > 1:
            members[f"real, of {most}"] = random.permutation(own)[:most]
        for kind, values in members.items():
            trials = [(size, False) for size in SIZES if size <= len(values)]
            trials.append((min(5, len(values)), True))
            for size, independent in trials:
                group = specimens(values[:size])
                posterior = Posterior(landscape, group, independent=independent)
                density = posterior.log_density(CellSubset(0, np.array([at])))
                unlike = posterior.likeness.p < SIGNIFICANCE
                yield kind, independent, size, density >= posterior.region(0.9).cut, unlike


def main(inputs):
    random, sites, grid = np.random.default_rng(0), inputs.sites, inputs.stack.grid
    samples, (near, anywhere) = samples_by_site(sites), draw_cells(inputs, random)
    by_site = [
        STRONTIUM.scale.forward(it.to_numpy()) for _, it in samples.groupby("site")["sr87_sr86"]
    ]
    scatters = [values - np.median(values) for values in by_site if len(values) >= 5]
    surveys = samples.groupby("site")["reference"].first().reindex(sites.index).fillna("")
    migrants, tested, grouped = iter(random.permutation(sites["sr87_sr86"])), [], []
    for _, fold in GroupKFold(5).split(sites, groups=surveys):
        touched = samples["site"][samples["reference"].isin(surveys[fold])]
        train, test = sites.drop(index=np.union1d(fold, touched)), sites.loc[fold]
        model = isoscape.Model(TREES, categorical=inputs.categorical, workers=1).fit(
            train[[*inputs.covariates]],
            train["sr87_sr86"],
            lon=train["lon"],
            lat=train["lat"],
            mapped_points=inputs.mapped_points,
            survey=train["survey"],
        )
        close = landscape_of(grid, model, near, near.index, np.ones(len(near)))
        tested += verdicts(close, test, samples, migrants)
        table = pd.concat([test[anywhere.columns], anywhere], ignore_index=True)
        whole = landscape_of(grid, model, table, table.index, 1.0 * (table.index >= len(test)))
        grouped += groups(whole, test, samples, scatters, random)
    print(f"{surveys.nunique()} surveys. Called not local within 10 km (target: 8% of locals):")
    table = pd.DataFrame(tested, columns=["kind", "survey", "out"])
    print(table.groupby("kind")["out"].agg(["size", "mean"]))
    each = table[table["kind"] == "samples"].groupby("survey")["out"].agg(["size", "mean"])
    print("The samples of each larger survey:", each[each["size"] >= 50].round(3), sep="\n")
    table = pd.DataFrame(grouped, columns=["kind", "independent", "size", "inside", "unlike"])
    print("The true place is in the 90% region; the group is called too unlike:")
    means = table.groupby(["kind", "independent", "size"])
    print(means.mean().assign(groups=means.size()).round(3).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore", isoscape.IsoscapeWarning)
    main(isoscape.gather(SHARED / "recipes/western-europe.toml"))
