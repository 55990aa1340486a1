"""From input files to the six COGs of Western Europe: isoscape beside plain_script.py.

    python -m benchmarks.speed.six_maps

Each side is a new process on all cores, timed on the wall clock with its imports. Validation and
what depends on it are left out of both. isoscape's compiled kernels are cached, by a first run.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio

import isoscape
from benchmarks.processes import SHARED, Usage, measure
from isoscape.distribution.maps import LEVELS, MAPS, maps_of
from isoscape.export.cog import Bands
from isoscape.forest.fitting import ForestSettings, library_trees
from isoscape.forest.model import Forest, grow_forest
from isoscape.mapping.chunked_writing import Batch, ChunkedWriter, OutputRaster
from isoscape.mapping.raster_sets import complete_columns
from isoscape.runtime.output.kept import Kept
from isoscape.runtime.parallel import DEFAULT_CHUNK
from isoscape.runtime.progress import silent
from isoscape.runtime.runner import open_runner

RECIPE = SHARED / "recipes/western-europe.toml"


@dataclass(frozen=True)
class SixMaps:
    forest: Forest
    masked = True

    @property
    def rasters(self):
        return {f"{name}.tif": OutputRaster(Bands([text]), (name,)) for name, text in MAPS.items()}

    def compute(self, stack, cells):
        kept, columns, counts = complete_columns(stack, cells, self.forest)
        maps = maps_of(*self.forest.distribution(columns, LEVELS))
        return Batch(kept, {name: it.astype(np.float32) for name, it in maps.items()}, counts)


def six_maps(recipe: Path, output: Path, progress=silent) -> None:
    """The steps of `isoscape.build`, with one plain fit in place of the validation."""
    output.mkdir(exist_ok=True)
    inputs = isoscape.gather(recipe, progress=progress)
    with open_runner(None, None) as runner, tempfile.TemporaryDirectory(dir=output) as chunks:
        forest = grow_forest(
            inputs.sites[list(inputs.covariates)],
            inputs.values.to_numpy(),
            inputs.categorical,
            ForestSettings(inputs.recipe.model.trees),
            None,
            library_trees,
        )
        job = ChunkedWriter(
            inputs.stack, SixMaps(forest), DEFAULT_CHUNK, Kept(Path(chunks)), output
        )
        job.run(runner, progress)


def timed(script: str, recipe: Path, output: str) -> tuple[Usage, np.ndarray]:
    usage = measure(sys.executable, "-m", f"benchmarks.speed.{script}", recipe, output)
    with rasterio.open(f"{output}/mean.tif") as raster:
        return usage, raster.read(1)


def compare(recipe: Path = RECIPE) -> None:
    with tempfile.TemporaryDirectory() as folder:
        timed("six_maps", recipe, folder)
        ours, our_mean = timed("six_maps", recipe, folder)
        theirs, their_mean = timed("plain_script", recipe, folder)
    for name, usage, mean in ("plain script", theirs, their_mean), ("isoscape", ours, our_mean):
        print(
            f"{name:13}{usage.clock:6.1f} s, {usage.cpu:6.1f} CPU s, "
            f"{usage.memory / 2**30:.2f} GiB, {np.isfinite(mean).sum():,} cells"
        )
    print(f"{theirs.clock / ours.clock:.1f} times faster, and {theirs.cpu / ours.cpu:.1f} in CPU")
    both = np.isfinite(our_mean + their_mean)
    print(f"the two means correlate at {np.corrcoef(our_mean[both], their_mean[both])[0, 1]:.3f}")


if __name__ == "__main__":
    six_maps(*map(Path, sys.argv[1:])) if sys.argv[1:] else compare()
