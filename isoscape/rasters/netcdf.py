"""A NetCDF variable, placed by its coordinates and read by window.

GDAL takes the last two axes for an even grid, reads a short file as zeros, and on Windows loses
the coordinates of a file whose path has an accent. So it has no part in this.
"""

import math
import posixpath
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from isoscape.errors import IsoscapeError
from isoscape.rasters.files import Header, no_such_variable
from isoscape.rasters.opening import damaged
from isoscape.rasters.variables import Placement, band_header, in_degrees, masked, runs, valid_range
from isoscape.rasters.wholeness import DAMAGE, netcdf_is_whole, netcdf_kind
from isoscape.runtime.storage.addresses import Location
from isoscape.runtime.storage.copies import on_disk

_DECODING_STEPS = ("mask_and_scale", "decode_times", "decode_timedelta", "decode_coords")


@dataclass(frozen=True, eq=False)
class NetcdfFile:
    """See `RasterFile`. It is open only while a window is read. Further axes count as bands."""

    where: str
    path: Location
    variable: str
    header: Header
    sizes: tuple[int, ...]
    places: tuple[int, int]
    stored: tuple[np.ndarray, np.ndarray]
    valid: tuple[float, float] | None
    _last: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def open(
        cls, where: str, path: Location, variable: str | None, crs: str | None
    ) -> "NetcdfFile | None":
        """None if the file is not NetCDF, or has no variable on a grid of coordinates."""
        if not netcdf_kind(path):
            return None
        with _grids(where, on_disk(path)) as grids:
            if not grids:
                return None
            name = next(iter(grids)) if variable is None and len(grids) == 1 else variable
            if name not in grids:
                raise no_such_variable(where, variable, list(grids))
            layer, others = grids[name]
            placed, band = Placement.of(where, layer, others, crs), band_header(layer, name)
            bands = (band,) * (layer.size // math.prod(placed.shape))
            header = Header(placed.crs, placed.transform, placed.shape, bands, (path,))
            valid = valid_range(layer, band.dtype)
            return cls(where, path, name, header, layer.shape, placed.places, placed.stored, valid)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, it.name) for it in fields(self) if it.init)

    def read(self, band: int, window: Window) -> np.ma.MaskedArray:
        rows, columns = (it[part] for it, part in zip(self.stored, window.toslices(), strict=True))
        try:
            blocks = [[self._block(band, y, x) for x in runs(columns)] for y in runs(rows)]
        except DAMAGE as error:
            raise damaged(self.where, error) from None
        return masked(np.block(blocks), self.header.bands[0], self.valid)

    def close(self) -> None:
        self._last.clear()

    def _block(self, band: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        others = [size for place, size in enumerate(self.sizes) if place not in self.places]
        spans = [(int(at), int(at) + 1) for at in np.unravel_index(band - 1, others)]
        for place, run in sorted(zip(self.places, (rows, columns), strict=True)):
            spans.insert(place, (int(run.min()), int(run.max()) + 1))
        block = np.moveaxis(self._box(np.array(spans)), self.places, (-2, -1))
        block = block.reshape(len(rows), len(columns))
        return block[:: 1 if rows[0] <= rows[-1] else -1, :: 1 if columns[0] <= columns[-1] else -1]

    def _box(self, spans: np.ndarray) -> np.ndarray:
        """A compressed chunk is decoded whole, so the last that were read are kept."""
        held, values = self._last.get("box", (None, None))
        if held is None or (spans[:, 0] < held[:, 0]).any() or (spans[:, 1] > held[:, 1]).any():
            if netcdf_kind(path := on_disk(self.path)) != "hdf5":
                return _read_classic(path, self.variable, spans)
            held, values = self._last["box"] = _read_chunks(path, self.variable, spans, self.places)
        return values[_slices(spans - held[:, :1])]


def _slices(spans: np.ndarray) -> tuple[slice, ...]:
    return tuple(slice(*span) for span in spans.tolist())


def _read_classic(path: Path, variable: str, spans: np.ndarray) -> np.ndarray:
    from scipy.io import netcdf_file

    with netcdf_file(path, mmap=True) as file:
        return file.variables[variable].data[_slices(spans)].copy()


def _read_chunks(
    path: Path, variable: str, spans: np.ndarray, places: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The spans, widened on the map's two axes to whole chunks, and the values there."""
    import h5py

    with path.open("rb") as raw, h5py.File(raw) as file:
        data, spans = file[variable], spans.copy()
        for place in places if data.compression else ():
            (start, stop), size = spans[place], data.chunks[place]
            spans[place] = start - start % size, stop + -stop % size
        return spans, data[_slices(spans)]


@contextmanager
def _grids(where: str, path: Path) -> Iterator[dict[str, tuple[Any, dict]]]:
    """Each variable that has two axes with coordinates, and the variables that it can see."""
    if (kind := netcdf_kind(path)) == "cdf5":
        raise IsoscapeError(
            f"{where} is NetCDF of the rare kind CDF-5; convert it, as `nccopy -k nc4` does."
        )
    if kind and not netcdf_is_whole(path):
        raise damaged(where)
    with ExitStack() as opened:
        try:
            groups = _open_groups(path, kind) if kind else {}
        except DAMAGE as error:
            raise damaged(where, error) from None
        grids = {}
        for name, group in groups.items():
            opened.enter_context(group)
            outer = [
                it for key, it in groups.items() if f"{name}/".startswith(key.rstrip("/") + "/")
            ]
            seen = {key: value for it in outer for key, value in it.variables.items()}
            seen = _side_coordinates(seen) | seen
            for key, layer in group.variables.items():
                if layer.dtype.kind in "fiu" and sum(dim in seen for dim in layer.dims) >= 2:
                    grids[posixpath.join(name, key).lstrip("/")] = layer, seen
        yield grids


def _side_coordinates(variables: Mapping[Any, Any]) -> dict[Any, Any]:
    """Lists of longitudes and latitudes by their axis, for files that name the two differently."""
    found = {}
    for name, variable in variables.items():
        if variable.ndim == 1 and any(in_degrees(it, name, variable.attrs) for it in "xy"):
            found[variable.dims[0]] = named = variable.copy(deep=False)
            named.attrs = variable.attrs | {"long_name": name}
    return found


def _open_groups(path: Path, kind: str) -> dict[str, Any]:
    import xarray as xr

    # open_groups passes over decode_cf=False, so each step is turned off by name.
    raw: dict[str, Any] = dict.fromkeys(_DECODING_STEPS, False)
    # Making an index would import dask.
    raw["create_default_indexes"] = False
    with warnings.catch_warnings(action="ignore"):
        if kind == "hdf5":
            return xr.open_groups(path, engine="h5netcdf", phony_dims="access", **raw)
        return {"/": xr.open_dataset(path, engine="scipy", **raw)}
