"""The jobs' inputs, the same for every release. Each function writes into an empty folder."""

from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import shapely

from benchmarks.processes import SHARED
from benchmarks.speed import fine_europe
from isoscape.rivers.network import read_network
from isoscape.rivers.simulation import SimulatedBasin

SAMPLES = SHARED / "data/samples/western_europe.csv"
BASIN_SEED = 1000
ROCKS = "sandstone shale limestone marl granite basalt gneiss schist tuff chert dolomite".split()  # noqa: SIM905
LOOKS = ["grey", "red", "fine-grained", "massive", "thick-bedded", "weathered", "micaceous"]
AGES = ["Miocene", "Late Cretaceous", "Jurassic", "Permo-Triassic", "Early Devonian", "Cambrian"]


def europe(folder: Path, metres: int) -> Path:
    return _recipe(folder, "western-europe", metres)


def world(folder: Path, metres: int) -> Path:
    return _recipe(folder, "world", metres)


def fine(folder: Path) -> Path:
    """Western Europe on simulated fine sources, which take 0.7 GB."""
    return fine_europe.write_recipe(folder)


def survey(folder: Path, count: int) -> Path:
    """Western Europe at 10 km, from so many of its sites."""
    table = _saved(folder, _sites().sample(count, random_state=0))
    path = europe(folder, 10_000)
    path.write_text(path.read_text().replace(SAMPLES.as_posix(), table.as_posix()))
    return path


def samples(folder: Path, count: int) -> Path:
    """The real sites nearest to central France. Beyond those, copies that are moved a little."""
    sites = _sites()
    nearest = np.hypot(sites["lon"] - 2, sites["lat"] - 47).argsort().to_numpy()
    table = sites.iloc[np.resize(nearest, count)].copy()
    moves = np.random.default_rng(0).normal(0, 0.05, (count, 2))
    table[["lon", "lat"]] += moves * (np.arange(count) >= len(sites))[:, None]
    return _saved(folder, table)


def places(folder: Path, count: int) -> Path:
    return _saved(folder, _sites().sample(count, random_state=0)[["lon", "lat"]])


def specimens(folder: Path, count: int) -> Path:
    """Real values, each with its own site as the find site."""
    return _saved(folder, _sites().sample(count, random_state=0).assign(sd=0.0001))


def layers(folder: Path, count: int) -> Path:
    """Simulated sites in 30 clusters, with 30 covariates."""
    random = np.random.default_rng(0)
    where = random.normal(0, 1, (count, 2)) + random.uniform(0, 30, (30, 2))[np.arange(count) % 30]
    waves = np.sin(where @ random.normal(0, 0.5, (2, 30))) + random.normal(0, 0.2, (count, 30))
    ratios = 0.707 + 0.003 * np.exp(waves[:, :4].mean(axis=1) + random.normal(0, 0.3, count))
    table = pd.DataFrame(waves).add_prefix("layer")
    return _saved(folder, table.assign(lon=where[:, 0], lat=where[:, 1], ratio=ratios))


def geology(folder: Path, side: int) -> Path:
    """A recipe whose simulated map has `side` by `side` polygons, and a kind for every 40."""
    random, kinds, width = np.random.default_rng(0), side**2 // 40, 10 / side
    words = [random.choice(it, kinds) for it in (LOOKS, ROCKS, LOOKS, ROCKS, ROCKS)]
    names = ["".join(it).title() for it in random.choice(list("bdklmrtaeiou"), (kinds, 8))]
    rocks = map("{} Formation: {} {} and {} {}, with minor {}".format, names, *words)
    units = pd.DataFrame({"rock": list(rocks), "age": random.choice(AGES, kinds)})
    units = units.sample(side**2, replace=True, random_state=0, ignore_index=True)
    x, y = np.indices((side, side)).reshape(2, -1) * width
    shapes = shapely.box(x, y + 40, x + width, y + 40 + width)
    geopandas.GeoDataFrame(units, geometry=shapes, crs=4326).to_file(folder / "map.gpkg")
    (path := folder / "recipe.toml").write_text(
        "region.bounds = [0, 40, 10, 50]\n"
        'geology = {path = "map.gpkg", lithology = "rock", age = "age"}\n'
    )
    return path


def lines(folder: Path, reaches: int) -> Path:
    SimulatedBasin.of(reaches, BASIN_SEED).lines.to_file(path := folder / "lines.gpkg")
    return path


def water(folder: Path, reaches: int, count: int) -> Path:
    return _saved(folder, SimulatedBasin.of(reaches, BASIN_SEED).water(count))


def fish(folder: Path, count: int) -> Path:
    return _saved(folder, SimulatedBasin.of(300, BASIN_SEED).water(count)[["sr87_sr86"]])


def rhine_water(folder: Path, count: int) -> Path:
    """Simulated samples on the Rhine's grid of flow directions."""
    network, random = (
        read_network(SHARED / "data/rivers/rhine_d8.tif"),
        np.random.default_rng(BASIN_SEED),
    )
    lon, lat = network.reaches.middles.to_numpy().T
    ratios = 0.7095 + 0.0015 * np.sin(2 * lon) * np.cos(3 * lat) + random.normal(0, 5e-4, len(lon))
    given = np.c_[ratios, np.ones_like(lon)] * network.weights.water[:, None]
    load, flow = network.flow.gathered(given).T
    sampled = random.choice(len(lon), count, p=np.sqrt(flow) / np.sqrt(flow).sum())
    measured = (load / flow)[sampled] + random.normal(0, 1e-4, count)
    return _saved(folder, network.reaches.middles.iloc[sampled].assign(sr87_sr86=measured))


def soils(folder: Path, sources: int, tracers: int, targets: int, seasonal: bool = False) -> Path:
    """Simulated log-normal, correlated soils. A target mixes five fresh ones of each source."""
    random = np.random.default_rng(0)
    means = np.exp(random.normal(3, 1, tracers) + random.normal(0, 0.35, (sources, tracers)))
    loadings, names = random.uniform(-0.6, 0.6, tracers), [f"X{it + 1:02}" for it in range(tracers)]

    def draw(mean: np.ndarray, count: int) -> np.ndarray:
        own = np.sqrt(1 - loadings**2) * random.standard_normal((count, tracers))
        return mean * np.exp(0.12 * (own + loadings * random.standard_normal((count, 1))))

    parts = [
        pd.DataFrame(draw(mean, 15), columns=names).assign(Class=f"Soil {chr(65 + number)}")
        for number, mean in enumerate(means)
    ]
    weights = np.full((targets, sources), 4.0 if seasonal else 2.0)
    weights[::2, 0] *= 3 if seasonal else 1
    shares = [random.dirichlet(own) for own in weights]
    mixed = [own @ np.array([draw(mean, 5).mean(axis=0) for mean in means]) for own in shares]
    details = {"Season": np.resize(["wet", "dry"], targets)} if seasonal else {}
    parts.append(pd.DataFrame(mixed, columns=names).assign(Class="Target", **details))
    table = pd.concat(parts, ignore_index=True).rename("S{}".format).round(4)
    return _saved(folder, table.reset_index(names="Sample"))


def seasons(folder: Path, sources: int, tracers: int, targets: int) -> Path:
    """The first source gives more in the wet season."""
    return soils(folder, sources, tracers, targets, seasonal=True)


def _sites() -> pd.DataFrame:
    return pd.read_csv(SAMPLES, usecols=["lon", "lat", "sr87_sr86"]).drop_duplicates(["lon", "lat"])


def _saved(folder: Path, table: pd.DataFrame) -> Path:
    table.to_csv(path := folder / "table.csv", index=False)
    return path


def _recipe(folder: Path, name: str, metres: int) -> Path:
    text = (SHARED / f"recipes/{name}.toml").read_text().replace('"../', f'"{SHARED.as_posix()}/')
    path = folder / "recipe.toml"
    path.write_text(text.replace("resolution = 1000", f"resolution = {metres}"))
    return path
