"""`check`: whether a recipe will build, and what that will take. Nothing is downloaded.

The rates come from builds on an AMD EPYC; docs/evidence/full-resolution.md compares them.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from isoscape.catalogue.cached_files import Download
from isoscape.catalogue.fetching import check_own_files, obstacles, pending, with_local_geology
from isoscape.catalogue.recipes import fetch, find_recipe
from isoscape.degrees import KM_PER_DEGREE, even_points
from isoscape.errors import IsoscapeError
from isoscape.evaluation.sites import check_groups, check_sites, site_groups
from isoscape.grid import Grid
from isoscape.mapping.inputs import Inputs, check_geology, check_geology_reaches, gather
from isoscape.mapping.raster_sets import Isoscape
from isoscape.rasters.source import RasterSource
from isoscape.recipe import CovariateSpec, Recipe
from isoscape.recipe.entries import find_entry
from isoscape.runtime.describing import counted, describe
from isoscape.runtime.files import PathLike, local_path, refuse_to_replace, show_bytes
from isoscape.runtime.parallel import count_cores
from isoscape.runtime.progress import Progress, silent
from isoscape.samples import Samples
from isoscape.stack.geology import read_geology
from isoscape.stack.legend import write_legend
from isoscape.stack.model import Stack

_USUAL_SITES = 2000
_USUAL_BACKGROUND_SITES = 4000
SECONDS_TO_START = 9
"""Imports, inputs and the report, which take one core."""
_SECONDS_A_SITE_AND_TREE = 8e-6
_SECONDS_A_CELL = 1e-6
_SECONDS_A_CELL_AND_TREE = 6e-10
_SECONDS_A_PIXEL = 7e-8

_KM_IN = {"m": 1e-3, "km": 1, "arcsec": KM_PER_DEGREE / 3600, "arcmin": KM_PER_DEGREE / 60}
_LENGTH = re.compile(rf"([\d.]+) ({'|'.join(_KM_IN)})")
_COARSE_KM = 100


@dataclass(frozen=True, eq=False, repr=False)
class RecipeCheck:
    """What a build of a recipe would use and need."""

    recipe: Recipe
    grid: Grid
    downloads: list[Download]
    """What is not in the cache yet. While there is any, only the user's own files are checked."""
    obstacles: list[str]
    """What the user has to do before the downloads can start."""
    samples: Samples | None
    inputs: Inputs | None
    """The site table and the stack, if there are samples and nothing is left to download."""
    mapped_km2: float
    """The mask's area or, while there are downloads, that of the bounds with their sea."""

    def __repr__(self) -> str:
        costs = f"{show_bytes(self.download_bytes)} to download", f"roughly {self.seconds:.0f} s"
        return describe(self, counted(self.cells, "cell"), *costs, *self.obstacles)

    @property
    def download_bytes(self) -> int:
        """The size of the downloads whose size is known."""
        return sum(download.bytes or 0 for download in self.downloads)

    @property
    def cache_bytes(self) -> int:
        """What the downloads add to the cache, once unpacked."""
        return sum(download.disk_bytes for download in self.downloads)

    @property
    def output_bytes(self) -> float:
        """The most that the build's folder holds while it runs."""
        return Isoscape.disk_bytes(self.grid, self.mapped_km2)

    @property
    def cells(self) -> int:
        """About how many cells are mapped."""
        return min(round(self.mapped_km2 / self.grid.cell_km**2), math.prod(self.grid.shape))

    @cached_property
    def cpu_seconds(self) -> float:
        """A rough figure for the build, without downloads or variable selection."""
        sites = len(self.samples.sites()) if self.samples else _USUAL_SITES
        if self.recipe.background and not self.inputs:
            sites += _USUAL_BACKGROUND_SITES
        trees, sides = self.recipe.model.trees, pixel_sides_km(self.recipe)
        return build_seconds(sites, trees, self.cells, self.grid.cell_km, sides)

    @property
    def seconds(self) -> float:
        """`cpu_seconds` spread over this machine's cores."""
        shared = self.cpu_seconds - SECONDS_TO_START
        return SECONDS_TO_START + shared / count_cores()


def check(
    recipe: Recipe | PathLike,
    *,
    legend: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> RecipeCheck:
    """Raise the error that a build would, or else estimate the download, the disk and the time.

    Parameters
    ----------
    recipe
        A recipe's file, the name of one in the catalogue, or a `Recipe`.
    legend
        A CSV file to write first, with how each geological unit was read. It can be corrected,
        and then named in the recipe.
    overwrite
        Whether to replace that file.
    progress
        Called with a stage's name, its steps done and its steps in all.

    Returns
    -------
    RecipeCheck
        With ``download_bytes``, ``output_bytes``, ``seconds`` and ``obstacles``. Nothing is
        downloaded.

    Examples
    --------
    >>> isoscape.check("demo/inputs/recipe.toml").download_bytes
    0
    """
    recipe = find_recipe(recipe)
    if legend is not None:
        _write_legend(recipe, local_path(legend), overwrite, progress)
    region = recipe.region
    grid = Grid.from_bounds(region.bounds, region.resolution, region.crs)
    if not recipe.is_local and (downloads := pending(recipe)):
        samples = check_own_files(recipe)
        awaited = recipe.background or any(it.catalogue for it in recipe.own_tables.values())
        if samples and not awaited:
            check_sites(samples.sites(), recipe.quantity, (), samples.rows)
        area_km2 = even_points(grid.coverage(region.bounds), 1)[2]
        return RecipeCheck(recipe, grid, downloads, obstacles(downloads), samples, None, area_km2)
    if not recipe.sample_tables:
        stack = Stack.from_recipe(fetch(recipe, progress=progress))
        points, area_km2 = stack.mapped_points()
        check_geology(stack, area_km2)
        check_geology_reaches(recipe, stack, points)
        return RecipeCheck(recipe, grid, [], [], None, None, area_km2)
    inputs = gather(recipe, progress=progress)
    check_sites(inputs.sites, inputs.quantity, inputs.covariates, inputs.mapped_points)
    check_groups(site_groups(inputs.sites, inputs.sites[list(inputs.covariates)], grid.cell_km))
    return RecipeCheck(recipe, grid, [], [], inputs.samples, inputs, inputs.mapped_km2)


def _write_legend(recipe: Recipe, path: Path, overwrite: bool, progress: Progress) -> None:
    """Only the geology is read, so that no other fault keeps the legend from the user."""
    if not recipe.geology:
        raise IsoscapeError("The recipe has no [geology], so there is no legend to write.")
    if path.suffix.lower() != ".csv" or not path.parent.is_dir():
        raise IsoscapeError(f"{path}: name a .csv file for the legend, in a folder that exists.")
    if path.resolve() in {it.legend for it in recipe.maps_read.values()}:
        raise IsoscapeError(
            f"{path} holds your corrections, which the recipe uses; choose another name."
        )
    refuse_to_replace(path, overwrite)
    if path.resolve() in {it.path for it in recipe.sample_tables.values()}:
        raise IsoscapeError(f"{path} is a table of samples; choose another name for the legend.")
    write_legend(read_geology(with_local_geology(recipe, progress)).legend, path)


def build_seconds(
    sites: int, trees: int, cells: int, cell_km: float, pixels_km: Sequence[float]
) -> float:
    """For sources whose pixels have the sides `pixels_km`, without variable selection."""
    pixels = sum((cell_km / side) ** 2 for side in pixels_km)
    a_cell = _SECONDS_A_CELL + trees * _SECONDS_A_CELL_AND_TREE + pixels * _SECONDS_A_PIXEL
    return SECONDS_TO_START + sites * trees * _SECONDS_A_SITE_AND_TREE + cells * a_cell


def pixel_sides_km(recipe: Recipe) -> list[float]:
    """A pixel's side in each raster: by the catalogue's word, or by the user's own file."""
    return [_side_km(name, spec) for name, spec in recipe.covariates.items() if spec.is_raster]


def _side_km(name: str, spec: CovariateSpec) -> float:
    if not spec.catalogue:
        return RasterSource.open(name, spec).grid.cell_km
    length = _LENGTH.fullmatch(find_entry(spec.catalogue).resolution)
    return float(length[1]) * _KM_IN[length[2]] if length else _COARSE_KM
