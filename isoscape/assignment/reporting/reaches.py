"""An assignment's files on a river: a table of reaches for each posterior, and regions as lines."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from isoscape.assignment.inference.posterior import Blocks, Posterior
from isoscape.assignment.inference.summaries import Summary
from isoscape.assignment.landscape.cells import CellSubset
from isoscape.assignment.landscape.rivers import RiverLandscape
from isoscape.assignment.locality.judge import Row
from isoscape.assignment.reporting.gis import RegionFile, about_region
from isoscape.export.figures.scales import nested_levels
from isoscape.tables import write_table

RIVER_LAYER, UNION_LAYER = "river", "union"


@dataclass(frozen=True)
class ReachFiles:
    """Writes into `folder`, and into its `regions`. `widest` is the first region's level."""

    folder: Path
    regions: RegionFile
    landscape: RiverLandscape
    widest: float

    def posterior(self, file: str, posterior: Posterior, answer: Summary) -> None:
        """The first region is written in parts, each with the least `level` that holds it."""
        ((_, probabilities),) = posterior.probabilities()
        logs = posterior.log_densities_at([CellSubset(0, np.arange(len(probabilities)))])
        rows = {
            by: about_region(answer, it, file, "length_km") for by, it in answer.regions.items()
        }
        levels, outer = nested_levels(self.widest), np.inf
        for level in levels:
            cut = posterior.region(level).cut
            self._add("by_probability", (logs >= cut) & (logs < outer), rows["probability"], level)
            outer = cut
        self._add("by_area", logs >= answer.regions["area"].cut, rows["area"], 0.0)
        self._table(file, probabilities, logs)

    def union(self, file: str, name: str, blocks: Blocks) -> None:
        """Its regions hold their shares of the sum of its probabilities."""
        ((_, block),) = blocks
        probabilities, row = block[0, self.landscape.rows], {"id": name, "file": file}
        before = self._table(file, probabilities, probabilities / self.landscape.chunks[0].weights)
        rings = np.searchsorted(levels := nested_levels(self.widest), before, "right")
        for ring, level in enumerate(levels):
            self._add(UNION_LAYER, rings == ring, row, level)

    def river(self) -> None:
        """All the reaches that an origin may lie in, to draw the regions on."""
        self._add(RIVER_LAYER, np.ones(self.landscape.count, bool), {}, 1.0)

    def _table(self, file: str, probabilities: np.ndarray, densities: np.ndarray) -> np.ndarray:
        """`likelier` is the share that the denser reaches hold: under 0.9 in the 90% region."""
        ranks = np.unique(-densities, return_inverse=True)[1]
        held = np.bincount(ranks, probabilities)
        before = ((held.cumsum() - held) / held.sum())[ranks]
        mapped = self.landscape.river.table.iloc[self.landscape.rows]
        table = mapped.filter(["reach", "name", "mean"]).assign(
            length_km=self.landscape.chunks[0].areas.round(3),
            probability=probabilities.astype("float32"),
            likelier=before.round(6),
        )
        (self.folder / file).parent.mkdir(exist_ok=True)
        write_table(table.iloc[ranks.argsort(kind="stable")], self.folder / file)
        return before

    def _add(self, layer: str, chosen: np.ndarray, row: Row, level: float) -> None:
        lines = shapely.get_parts(self.landscape.river.reaches.shapes[self.landscape.rows[chosen]])
        if len(lines):
            self.regions.put(layer, [shapely.multilinestrings(lines)], row | {"level": level})
