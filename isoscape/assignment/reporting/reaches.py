"""An assignment's files on a river: a table of reaches for each posterior, and regions as lines."""

from dataclasses import dataclass
from functools import cached_property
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
from isoscape.runtime.files import write_bytes
from isoscape.tables import table_lines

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
        order = ranks.argsort(kind="stable")
        columns = self._lines[1:], probabilities.astype("float32"), before.round(6)
        rows = map("{},{:.7g},{}\r\n".format, *(it[order].tolist() for it in columns))
        text = f"{self._lines[0]},probability,likelier\r\n{''.join(rows)}"
        (self.folder / file).parent.mkdir(exist_ok=True)
        write_bytes(self.folder / file, text.encode())
        return before

    @cached_property
    def _lines(self) -> np.ndarray:
        """The columns that every table has alike. Spelling their numbers takes long."""
        mapped = self.landscape.river.table.iloc[self.landscape.rows]
        lengths = self.landscape.chunks[0].areas.round(3)
        shared = mapped.filter(["reach", "name", "mean"]).assign(length_km=lengths)
        return np.array(table_lines(shared), object)

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray]:
        shapes = self.landscape.river.reaches.shapes[self.landscape.rows]
        return shapely.get_parts(shapes, return_index=True)

    def _add(self, layer: str, chosen: np.ndarray, row: Row, level: float) -> None:
        parts, owners = self._parts
        if len(lines := parts[chosen[owners]]):
            self.regions.put(layer, [shapely.multilinestrings(lines)], row | {"level": level})
