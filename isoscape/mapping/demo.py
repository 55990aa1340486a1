"""`demo`: a build of a simulated landscape, scored against its known truth."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from isoscape.formats import layout
from isoscape.mapping.rehearsal import compiling_ahead
from isoscape.runtime.describing import describe
from isoscape.runtime.files import PathLike, local_path
from isoscape.runtime.output.folder import open_output
from isoscape.runtime.progress import Progress, silent

if TYPE_CHECKING:
    from isoscape.mapping.result import Build


@dataclass(frozen=True, eq=False, repr=False)
class Demo:
    """The build, the recipe that it followed, and how far its mean is from the truth."""

    build: "Build"
    recipe: Path
    rmse: float
    r2: float

    def __repr__(self) -> str:
        return describe(
            self,
            f"in {self.build.folder}",
            f"RMSE {self.rmse:{self.build.quantity.digits}} from the truth",
        )


def demo(
    output: PathLike = "demo", *, overwrite: bool = False, progress: Progress = silent
) -> Demo:
    """Write simulated inputs to `output/inputs`, and build them into `output`.

    Parameters
    ----------
    output
        The folder to write to.
    overwrite
        Whether to replace earlier results there.
    progress
        Called with a stage's name, its steps done and its steps in all.

    Returns
    -------
    Demo
        The ``build``, its ``recipe``, and its ``rmse`` and ``r2`` against the truth.

    Examples
    --------
    >>> isoscape.demo("simulated").r2 > 0.5
    True
    """
    with compiling_ahead():
        return _scored_build(local_path(output), overwrite, progress)


def _scored_build(folder: Path, overwrite: bool, progress: Progress) -> Demo:
    # Here, so that the second process is at work during these imports.
    import rasterio
    from rasterio.vrt import WarpedVRT

    from isoscape.mapping.build import build
    from isoscape.simulation import FILES, write_landscape

    with (
        open_output(folder, "build", layout.FILES, overwrite=overwrite),
        open_output(folder / "inputs", "demo", FILES, overwrite=overwrite) as inputs,
    ):
        progress("Simulating a landscape", 0, 1)
        recipe = inputs.path / inputs.produce(write_landscape, str).name
        progress("Simulating a landscape", 1, 1)
    built = build(recipe, folder, overwrite=overwrite, progress=progress)
    with (
        rasterio.open(folder / layout.raster_file("mean")) as mean,
        rasterio.open(recipe.with_name("truth.tif")) as it,
    ):
        with WarpedVRT(it, transform=mean.transform, width=mean.width, height=mean.height) as known:
            truth = known.read(1).astype(float)
        errors = mean.read(1) - truth
    mse = float(np.nanmean(errors**2))
    return Demo(built, recipe, mse**0.5, 1 - mse / float(truth[np.isfinite(errors)].var()))
