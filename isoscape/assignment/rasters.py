"""The rasters that an assignment reads: builds, mean and SD files, datasets, priors and masks."""

import uuid
import warnings
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pyproj
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window

from isoscape.assignment.specimens import STRONTIUM
from isoscape.assignment.tissue import Tissue
from isoscape.errors import IsoscapeError, option
from isoscape.export import distribution
from isoscape.grid import Grid
from isoscape.runtime.files import PathLike
from isoscape.runtime.output import make_whole
from isoscape.stack.cells import Cells
from isoscape.stack.fill import DEFAULT_FILL_KM, fill
from isoscape.stack.raster import LARGEST_VALUE, RasterSource
from isoscape.stack.warp import choose_method, warp

if TYPE_CHECKING:
    import xarray as xr

RasterLike: TypeAlias = "PathLike | xr.Dataset | xr.DataArray"
LikelihoodName: TypeAlias = Literal["forest", "normal"]


@dataclass(frozen=True, eq=False)
class Isotope:
    """A map of one isotope. `name` heads its column in the table of specimens.

    `mean` is a build folder, a raster of two bands (mean and SD), a Dataset with `mean` and `sd`,
    or a raster of the mean alone, with `sd` beside it.

    Parameters
    ----------
    mean
        The map, in any of those forms.
    sd
        The SD beside a mean.
    name
        The heading of the specimens' column.
    tissue
        How the map translates into the measured tissue.
    """

    mean: RasterLike
    sd: "RasterLike | None" = None
    name: str = STRONTIUM
    tissue: Tissue = field(default_factory=Tissue)


class Band:
    """One band of an open file."""

    def __init__(self, raster: Any, number: int = 1) -> None:
        self.raster, self.number, self.grid = raster, number, Grid.of(raster)
        self._scaling = raster.scales[number - 1], raster.offsets[number - 1]
        self._source = RasterSource(
            Path(raster.name).stem, raster.name, number, self.grid, *self._scaling, None, ()
        )

    def read(self, window: Window) -> np.ndarray:
        """The window's cells in a row, in float64, with NaN for no data."""
        stored = read_window(self.raster, self.number, window, masked=True).ravel()
        values = np.ma.filled(stored.astype(float), np.nan)
        values[np.abs(values) > LARGEST_VALUE] = np.nan
        return values * self._scaling[0] + self._scaling[1]

    def at(self, grid: Grid, window: Window, index: np.ndarray, *, smooth: bool) -> np.ndarray:
        """The values at some cells of any grid.

        A `smooth` field is interpolated, and reaches one of its own cells past its coast.
        """
        if same_grid(self.grid, grid):
            return self.read(window)[index]
        cells = Cells.of_window(grid, window, index.astype(np.intp))
        method = choose_method(grid.cell_km / self.grid.cell_km, categorical=False)
        values = warp(
            self._source, cells, "nearest" if method == "bilinear" and not smooth else method
        )
        if smooth:
            fill(self._source, cells, values, max(DEFAULT_FILL_KM, self.grid.cell_km))
        return values.astype(float)


class Opener(ExitStack):
    """Opens rasters, and closes them all at the end. Arrays go through a scratch GeoTIFF."""

    def __init__(self, scratch: Path | None) -> None:
        super().__init__()
        self._scratch = scratch

    def band(self, source: RasterLike, role: str) -> Band:
        """The only band of a raster."""
        raster = self._open(source)
        if raster.count != 1:
            raise IsoscapeError(f"{raster.name} has {raster.count} bands; {role} must have one.")
        return Band(raster)

    def mean_and_sd(self, isotope: Isotope) -> tuple[Band, Band]:
        """The two bands of a normal likelihood."""
        mean, sd = _mean_and_sd_sources(isotope)
        if sd is None:
            return _two_bands(self._open(mean))
        bands = self.band(mean, f"a mean that comes with {option('sd')}"), self.band(sd, "an SD")
        if not same_grid(bands[0].grid, bands[1].grid):
            raise IsoscapeError(
                f"{bands[1].raster.name} is not on the grid of {bands[0].raster.name}; "
                "a mean and its SD need the same CRS, extent and cells."
            )
        return bands

    def distribution(self, isotope: Isotope, likelihood: LikelihoodName | None) -> Any:
        """A build's `distribution.tif`, or None where the likelihood is to be normal."""
        if likelihood not in (None, "forest", "normal"):
            raise IsoscapeError(f"The likelihood is 'forest' or 'normal', not {likelihood!r}.")
        folder = build_folder(isotope.mean) if isotope.sd is None else None
        if likelihood == "normal" or (likelihood is None and folder is None):
            return None
        if folder is None:
            raise IsoscapeError(
                f"The forest likelihood needs a build folder, without {option('sd')}."
            )
        if not (path := folder / distribution.FILE_NAME).exists():
            raise IsoscapeError(
                f"{folder} has no {path.name}; give the folder of a finished build, "
                f"or pass {option('likelihood', 'normal')} to use its mean.tif and sd.tif."
            )
        raster = self._open(path)
        version, layout = raster.tags().get(distribution.FORMAT_TAG), raster.dtypes
        if version != distribution.FORMAT or layout != ("uint16",) * len(distribution.LEVELS):
            raise IsoscapeError(
                f"{path} is not a distribution of format {distribution.FORMAT} (it says "
                f"{version}); upgrade isoscape, or build it again."
            )
        return raster

    def _open(self, source: RasterLike) -> Any:
        path = self._as_file(source) if hasattr(source, "dims") else Path(source)  # type: ignore[arg-type]
        if not path.exists():
            raise IsoscapeError(f"{path}: no such file or folder.")
        try:
            with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
                raster = self.enter_context(rasterio.open(path))
        except RasterioIOError as error:
            raise IsoscapeError(f"{path} cannot be read as a raster ({error}).") from None
        if not raster.crs or raster.transform.is_identity:
            raise IsoscapeError(
                f"{path} has no CRS or no coordinates; set them, as `rio edit-info --crs` does."
            )
        Grid.of(raster).check_degrees(str(path))
        return raster

    def _as_file(self, array: Any) -> Path:
        import rioxarray  # noqa: F401

        if array.rio.crs is None:
            raise IsoscapeError("The array has no CRS; set one with .rio.write_crs(...).")
        folder = self.enter_context(TemporaryDirectory(".partial", ".", self._scratch))
        path = Path(folder, f"{uuid.uuid4().hex}.tif")
        array = array.transpose(..., array.rio.y_dim, array.rio.x_dim)
        array = array.astype("uint8") if getattr(array, "dtype", None) == np.bool_ else array
        array.rio.to_raster(path, tiled=True, windowed=True, bigtiff="if_safer")
        return path


def build_folder(source: RasterLike) -> Path | None:
    """The source, if it is a folder that is not itself a raster, as an ESRI grid is."""
    if hasattr(source, "dims"):
        return None
    path = Path(source)  # type: ignore[arg-type]
    if not path.is_dir() or (path / "hdr.adf").exists():
        return None
    make_whole(path)
    return path


def read_window(raster: Any, bands: int | None, window: Window, *, masked: bool) -> np.ndarray:
    """Pixels as they are stored."""
    try:
        return raster.read(bands, window=window, masked=masked)
    except RasterioIOError as error:
        cause = error.__cause__ or error
        raise IsoscapeError(f"{raster.name} is damaged or cut short ({cause}).") from None


@cache
def same_grid(first: Grid, second: Grid) -> bool:
    """Whether two grids have the same cells, to a thousandth of one."""
    corners = np.array([[0, first.shape[1], 0], [0, 0, first.shape[0]], [1, 1, 1]])
    onto = np.reshape(~first.transform @ second.transform, (3, 3))
    return (
        first.shape == second.shape
        and np.allclose(onto @ corners, corners, rtol=0, atol=1e-3)
        and pyproj.CRS(first.crs).equals(second.crs, ignore_axis_order=True)
    )


def _mean_and_sd_sources(isotope: Isotope) -> tuple[Any, Any]:
    mean: Any = isotope.mean
    if folder := build_folder(mean):
        return folder / "mean.tif", folder / "sd.tif" if isotope.sd is None else isotope.sd
    if not hasattr(mean, "data_vars"):
        return mean, isotope.sd
    if "mean" not in mean or (isotope.sd is None and "sd" not in mean):
        names = ", ".join(map(str, mean.data_vars))
        raise IsoscapeError(f"The Dataset needs the variables mean and sd; it has {names}.")
    return mean["mean"], mean["sd"] if isotope.sd is None else isotope.sd


def _two_bands(raster: Any) -> tuple[Band, Band]:
    if raster.count != 2:
        raise IsoscapeError(
            f"{raster.name} has {raster.count} band{'s' * (raster.count != 1)}; give a file of two "
            f"(mean, then SD), a build folder, or the SD as a file of its own with {option('sd')}."
        )
    names = [(name or "").lower() for name in raster.descriptions]
    order = (2, 1) if names == ["sd", "mean"] else (1, 2)
    return Band(raster, order[0]), Band(raster, order[1])
