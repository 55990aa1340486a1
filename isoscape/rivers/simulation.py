"""A simulated basin, whose every reach has a known value. Its rocks do not follow the model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import geopandas
import numpy as np
import pandas as pd
import shapely
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import Delaunay, KDTree

from isoscape.isotopes import DEFAULT
from isoscape.rasters.lines import Reaches, write_lines
from isoscape.rivers.flow import Flow
from isoscape.tables import write_table

LINES, WATER = "simulated_lines.gpkg", "simulated_water.csv"
OUTLETS, OTOLITHS = "outlets.csv", "otoliths.csv"
FILES = LINES, WATER, OUTLETS, OTOLITHS

_CRS, _ORIGIN = "EPSG:32730", np.array([500_000, 6_500_000])
"""The open South Atlantic, where nobody will take the river for a real one."""
_REACH_METRES, _ROCKS = 3000, 40
_SEASONS, _LABORATORY = 0.015, 2 * DEFAULT.last_digit
"""SDs of a sample: as a share of its excess over the least possible ratio, and in ratio."""


@dataclass(frozen=True, eq=False)
class SimulatedBasin:
    """`truth` has each reach's `ratio`, `concentration`, `discharge` and `upstream_km2`."""

    lines: geopandas.GeoDataFrame
    flow: Flow
    truth: pd.DataFrame
    random: np.random.Generator

    @classmethod
    def of(cls, reaches: int = 1500, seed: int = 0, *, skewed: bool = False) -> Self:
        """In a `skewed` basin, a few old rocks have far higher ratios than the rest."""
        random = np.random.default_rng(seed)
        nodes, below = _tree(reaches, random)
        flow, points = Flow.between(np.arange(1, len(nodes)), below), nodes[1:]
        km2 = (_REACH_METRES / 1000) ** 2 * random.lognormal(0, 0.4, reaches)
        rock = KDTree(random.choice(points, _ROCKS)).query(points)[1]
        ages = random.normal(size=_ROCKS)[rock] + random.normal(0, 0.3, reaches)
        ages = 0.7 * ages + 0.7 * _waves(points, random)
        scaled = np.exp(0.7 * ages) - 0.5 if skewed else 0.6 * ages
        ratios = DEFAULT.scale_for(scaled).back(scaled.clip(-1.7, 4.5))
        water = km2 * np.exp(0.3 * _waves(points, random))
        loads = water * 0.1 * np.exp(random.normal(0, 0.4, _ROCKS)[rock] - 0.2 * ages)
        carried = flow.gathered(np.column_stack([loads * ratios, loads, water, km2])).T
        truth = {"ratio": carried[0] / carried[1], "concentration": carried[1] / carried[2]}
        truth |= {"discharge": carried[2], "upstream_km2": carried[3]}
        columns = {"reach": np.arange(1, len(nodes)), "area_km2": km2.round(2)}
        shapes = _meanders(_ORIGIN + points, _ORIGIN + nodes[below], random)
        lines = geopandas.GeoDataFrame(columns, geometry=shapes, crs=_CRS)
        return cls(lines, flow, pd.DataFrame(truth), random)

    def places(self, reaches: np.ndarray) -> pd.DataFrame:
        """The `lon` and `lat` of their middles."""
        return Reaches(self.lines.geometry.to_numpy()[reaches], _CRS).middles.round(5)

    def measured(self, reaches: np.ndarray) -> pd.DataFrame:
        """A new sample from each: its ratio and its concentration."""
        truth, errors = self.truth.iloc[reaches], self.random.normal(size=(3, len(reaches)))
        excess = truth["ratio"] - DEFAULT.possible[0]
        ratios = truth["ratio"] + _SEASONS * excess * errors[0] + _LABORATORY * errors[1]
        amounts = truth["concentration"] * np.exp(0.05 * errors[2])
        found = {DEFAULT.name: ratios.round(6), "Sr (mg/L)": amounts.round(4)}
        return pd.DataFrame(found).reset_index(drop=True)

    def water(self, count: int = 60) -> pd.DataFrame:
        """Samples, more of them from large rivers than from brooks."""
        chances = np.sqrt(self.truth["upstream_km2"])
        reaches = self.random.choice(len(chances), count, p=chances / chances.sum())
        names = pd.DataFrame({"site": [f"W{at + 1}" for at in range(count)]})
        return names.join([self.places(reaches), self.measured(reaches)])

    def fork(self) -> tuple[int, np.ndarray]:
        """The reach below the greatest confluence, and the reaches that flow into it."""
        arms = self.flow.shares.multiply(self.truth["upstream_km2"].to_numpy()).tocsr()
        below = int((arms.sum(axis=1) - arms.max(axis=1).toarray()).argmax())
        inflows = arms[[below]]
        return below, inflows.indices[inflows.data.argsort()[::-1]]


def write_basin(folder: Path) -> None:
    """The tutorial's `FILES`. Each otolith states the reach that it truly comes from."""
    basin = SimulatedBasin.of(600, seed=0, skewed=True)
    write_lines(folder / LINES, basin.lines, "lines")
    write_table(basin.water(45), folder / WATER)
    outlets = basin.places(basin.fork()[1][:2])
    write_table(outlets.assign(name=["Main stem", "Tributary"]), folder / OUTLETS)
    streams = basin.truth.query("60 < upstream_km2 < 600").sort_values("ratio").index
    homes = streams[(np.array([0.97, 0.5, 0.03]) * len(streams)).astype(int)].to_numpy()
    otoliths = pd.DataFrame({"id": ["Fish 1", "Fish 2", "Fish 3"], "true_reach": homes + 1})
    write_table(otoliths.join(basin.measured(homes)[DEFAULT.name]), folder / OTOLITHS)


def _tree(count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Nodes in an ellipse, the mouth first; and the node into which each of the others flows."""
    steps = np.arange(count)
    spiral = np.sqrt(steps / np.pi) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * steps)
    nodes = np.column_stack([1.2 * spiral.real, spiral.imag / 1.2])
    nodes = _REACH_METRES * (nodes + random.uniform(-0.25, 0.25, nodes.shape))
    nodes = nodes[nodes[:, 1].argsort()]
    starts, neighbours = Delaunay(nodes).vertex_neighbor_vertices
    metres = np.hypot(*(nodes[steps.repeat(np.diff(starts))] - nodes[neighbours]).T)
    costs = metres**4 * random.lognormal(0, 2, len(metres))
    graph = sparse.csr_array((costs, neighbours, starts))
    below = dijkstra(graph, indices=0, return_predecessors=True)[1]
    return np.vstack([nodes[0] - [0, _REACH_METRES], nodes]), np.append(0, below[1:] + 1)


def _meanders(starts: np.ndarray, ends: np.ndarray, random: np.random.Generator) -> np.ndarray:
    along, steps = np.linspace(0, 1, 7)[:, None], (ends - starts)[:, None]
    aside = random.normal(0, 0.06, (len(starts), 7, 1)) * np.sin(np.pi * along)
    points = starts[:, None] + along * steps + aside * steps[..., ::-1] * [1, -1]
    return shapely.linestrings(points.round())


def _waves(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A smooth field with an SD of 1, which changes over about a third of the basin."""
    phases = points / points.std() @ random.normal(0, 1.5, (2, 12)) + random.uniform(0, 7, 12)
    field = np.cos(phases).sum(axis=1)
    return (field - field.mean()) / field.std()
