"""The rasters that an assignment reads: builds, mean and SD files, datasets, priors and masks."""

import os
import uuid
import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pyproj
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from isoscape.assignment.specimens import STRONTIUM
from isoscape.assignment.tissue import Tissue
from isoscape.errors import IsoscapeError, option
from isoscape.export import distribution
from isoscape.grid import Grid
from isoscape.runtime.describing import counted
from isoscape.runtime.files import PathLike, local_path
from isoscape.runtime.manifest import check_stored, listed
from isoscape.runtime.output import make_whole
from isoscape.stack.cells import Cells
from isoscape.stack.fill import DEFAULT_FILL_KM, fill
from isoscape.stack.fill_codes import Content, FillCodes
from isoscape.stack.raster import RasterSource, open_raster
from isoscape.stack.raster_file import RasterFile, damaged, open_with_gdal
from isoscape.stack.warp import choose_method, warp
from isoscape.tables import parse_heading
from isoscape.tables.words import phrase

if TYPE_CHECKING:
    import xarray as xr

RasterLike: TypeAlias = "PathLike | xr.Dataset | xr.DataArray"
LikelihoodName: TypeAlias = Literal["forest", "normal"]

_VARIANCE = phrase(r"(?:pred|resid|resp|krig)?var(?:iance)?|varianz|varianza|mse|sigma2")
_BOUNDS = r"(?:lower|upper|lwr|upr|min|max)\d*|[qp]\d+|quantile|percentile"
_OTHER_BOUND = phrase(_BOUNDS)
_OTHER_STATISTIC = phrase(rf"{_BOUNDS}|median|(?:width|range|interval)\d*|iqr|disp|applicability")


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
        How the map translates into the measured tissue: a `Tissue`, a name from `tissues`, or
        "as-mapped" if the map is on the tissue's scale. Oxygen and hydrogen must have one.
    """

    mean: RasterLike
    sd: "RasterLike | None" = None
    name: str = STRONTIUM
    tissue: Tissue | str | None = None


class Band:
    """One band of a raster. `path` names it in messages."""

    def __init__(
        self, path: Path, file: RasterFile, grid: Grid, number: int, content: Content
    ) -> None:
        stored = file.header.bands[number - 1]
        remark = (
            f"{path.name} holds a fill code that it does not declare, so its {{code}} is taken as "
            "no data; if that is a real value, save the raster with another number in its place."
        )
        self.path, self.grid, codes = path, grid, FillCodes(file, number, remark, content)
        self.name = stored.description
        self.remarks = codes.remarks
        self._source: Any = RasterSource(
            path.stem, file, number, grid, stored.scale, stored.offset, codes
        )

    def read(self, window: Window) -> np.ndarray:
        """The window's cells in a row, in float64, with NaN for no data."""
        return self._source.read(window, float).ravel()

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

    def density_at(self, grid: Grid, window: Window, index: np.ndarray) -> np.ndarray:
        """An amount per unit of area. The part of a cell that has no data adds nothing to it."""
        values = self.at(grid, window, index, smooth=False)
        if choose_method(grid.cell_km / self.grid.cell_km, categorical=False) != "average":
            return values
        cells = Cells.of_window(grid, window, index.astype(np.intp))
        return values * warp(_Covered(self._source), cells, "average")

    def as_sd(self, name: str) -> "Band":
        """The band as one SD. `name` may say that it holds a variance, or a multiple."""
        words, kind = parse_heading(name).words, parse_heading(name).error
        if kind and kind.statistic in ("SD", "SE") and not (kind.relative or kind.doubt):
            self._source = _Spread(self._source, 1, 1 / kind.times)
        elif _VARIANCE.search(" ".join(words)):
            self._source = _Spread(self._source, 0.5, 1)
            self.remarks.append(f"{name!r} in {self.path.name} was read as a variance.")
        elif (kind and kind.statistic) or _OTHER_STATISTIC.search(" ".join(words)):
            raise IsoscapeError(
                f"{self.path}: by its name, {name!r} is no SD and no variance; give one of those, "
                "or name the band 'sd' if that is what it holds."
            )
        return self

    def keep_white(self) -> None:
        """Take 255 as a value if nothing else is above zero: that is a mask in black and white."""
        plain = replace(self._source, fill_codes=None)
        windows = (plain.read(window) for window in self.grid.windows(1024))
        if all(np.isin(pixels[~np.isnan(pixels)], (0, 255)).all() for pixels in windows):
            self._source = plain


@dataclass(frozen=True)
class _Spread:
    """A source to some power, times a factor."""

    source: Any
    power: float
    factor: float

    @property
    def grid(self) -> Grid:
        return self.source.grid

    def read(self, window: Window, dtype: Any = None) -> np.ndarray:
        values = self.source.read(window, dtype)
        return np.copysign(np.abs(values) ** self.power, values) * self.factor


@dataclass(frozen=True)
class _Covered:
    """1 where a source has data, and 0 where it has none."""

    source: RasterSource

    @property
    def grid(self) -> Grid:
        return self.source.grid

    def read(self, window: Window) -> np.ndarray:
        return np.isfinite(self.source.read(window)).astype(np.float32)


class Opener(ExitStack):
    """Opens rasters, and closes them all at the end. Arrays go through a scratch GeoTIFF.

    A build's files are checked against its `item.json`; `quickly`, large ones by size alone.
    """

    def __init__(self, scratch: Path | None, *, quickly: bool = False) -> None:
        super().__init__()
        self._scratch, self._quickly = scratch, quickly
        self._bands: list[Band] = []

    @property
    def remarks(self) -> list[str]:
        """What the bands have warned of so far."""
        return list(dict.fromkeys(remark for band in self._bands for remark in band.remarks))

    def band(self, source: RasterLike, role: str, content: Content = "weights") -> Band:
        """The only band of a raster."""
        bands = self._open(source, content)
        if len(bands) != 1:
            raise IsoscapeError(f"{bands[0].path} has {len(bands)} bands; {role} must have one.")
        return bands[0]

    def weights(self, source: RasterLike, role: str) -> Band:
        """The only band of a prior or a mask."""
        band = self.band(source, role)
        band.keep_white()
        return band

    def mean_and_sd(self, isotope: Isotope, *, is_first: bool) -> tuple[Band, Band]:
        """The two bands of a normal likelihood."""
        mean, sd = _mean_and_sd_sources(isotope)
        if sd is None:
            return _two_bands(self._open(mean, "amounts"), None if is_first else isotope.name)
        bands = (
            self.band(mean, "a mean that comes with its own SD", "amounts"),
            self.band(sd, "an SD"),
        )
        if _is_spread(bands[0].name):
            raise IsoscapeError(f"{bands[0].path} holds {bands[0].name!r}; give the mean first.")
        named = getattr(sd, "name", "") if hasattr(sd, "dims") else bands[1].path.stem
        bands[1].as_sd(bands[1].name or (named if _is_spread(str(named)) else ""))
        if not same_grid(bands[0].grid, bands[1].grid):
            raise IsoscapeError(
                f"{bands[1].path} is not on the grid of {bands[0].path}; "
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
                f"{folder} has no {path.name}; give the folder of a finished build, or its "
                f"mean.tif with {option('sd', 'sd.tif')}."
            )
        check_stored(path, quickly=self._quickly)
        raster = self.enter_context(open_with_gdal(str(path), str(path)))
        version, layout = raster.tags().get(distribution.FORMAT_TAG), raster.dtypes
        if version != distribution.FORMAT or layout != ("uint16",) * len(distribution.LEVELS):
            raise IsoscapeError(
                f"{path} is not a distribution of format {distribution.FORMAT} (it says "
                f"{version}); upgrade isoscape, or build it again."
            )
        return raster

    def _open(self, source: RasterLike, content: Content) -> list[Band]:
        path = self._as_file(source) if hasattr(source, "dims") else local_path(source)  # type: ignore[arg-type]
        if not path.exists():
            raise IsoscapeError(f"{path}: no such file or folder.")
        if entry := listed(path):
            entry.check(quickly=self._quickly)
        file, grid = open_raster(str(path), path, "set it, as `rio edit-info --crs` does")
        self.callback(file.close)
        spreads = [_is_spread(band.description) for band in file.header.bands]
        first, *others = [2, 1] if spreads == [True, False] else range(1, len(spreads) + 1)
        bands = [Band(path, file, grid, first, content)]
        bands += [Band(path, file, grid, number, "weights") for number in others]
        self._bands += bands
        return bands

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
    path = local_path(source)  # type: ignore[arg-type]
    if not path.is_dir() or (path / "hdr.adf").exists():
        return None
    make_whole(path)
    return path


def map_paths(isotopes: Iterable[Isotope]) -> list[Path]:
    """The files and folders of those maps that are not arrays."""
    sources = (it for isotope in isotopes for it in (isotope.mean, isotope.sd))
    return [
        build_folder(it) or local_path(it) for it in sources if isinstance(it, str | os.PathLike)
    ]


def read_window(raster: Any, bands: int | None, window: Window, *, masked: bool) -> np.ndarray:
    """Pixels as they are stored."""
    try:
        return raster.read(bands, window=window, masked=masked)
    except RasterioIOError as error:
        raise damaged(raster.name, error.__cause__ or error) from None


def check_tiles(path: Path, windows: Iterable[Window]) -> None:
    """Test some tiles of a build's file by their own checksums, which GDAL does not do."""
    with open_with_gdal(str(path), str(path)) as raster, path.open("rb") as file:
        for window in windows if raster.profile.get("compress") == "deflate" else ():
            height, width = raster.block_shapes[0]
            tile = f"{window.col_off // width}_{window.row_off // height}"
            start, size = (
                int(raster.get_tag_item(f"BLOCK_{it}_{tile}", "TIFF", 1) or 0)
                for it in ("OFFSET", "SIZE")
            )
            try:
                if size and file.seek(start):
                    zlib.decompress(file.read(size))
            except zlib.error as error:
                raise damaged(str(path), error) from None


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


def _two_bands(bands: list[Band], further: str | None) -> tuple[Band, Band]:
    if (count := len(bands)) != 2:
        pair = option("isotope", f"{further}=MEAN,SD", python="Isotope(mean, sd, ...)")
        how = pair if further else option("sd")
        raise IsoscapeError(
            f"{bands[0].path} has {counted(count, 'band')}; give a file of two (mean, then SD), "
            f"a build folder, or the SD as a file of its own with {how}."
        )
    if _is_spread(bands[0].name) or _OTHER_BOUND.search(
        " ".join(parse_heading(bands[0].name).words)
    ):
        raise IsoscapeError(
            f"{bands[0].path} has the bands {bands[0].name!r} and {bands[1].name!r}; give a file "
            "of a mean and its SD."
        )
    return bands[0], bands[1].as_sd(bands[1].name)


def _is_spread(name: str) -> bool:
    heading = parse_heading(name)
    return bool(heading.error or _VARIANCE.search(" ".join(heading.words)))
