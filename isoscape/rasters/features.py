"""A file's polygons: those near the region, cut at the map's seam and projected onto its grid."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyogrio
import pyproj
import shapely
from affine import Affine
from pyogrio.errors import DataLayerError, DataSourceError

from isoscape.degrees import Bounds, in_bounds, lattice, split_at_antimeridian, wrap_longitudes
from isoscape.errors import IsoscapeError
from isoscape.grid import LONLAT, Grid, cell_km, check_on_earth, is_geographic, transformer
from isoscape.rasters.polygons import Polygons
from isoscape.runtime.storage.addresses import location
from isoscape.runtime.storage.memory import InMemory, Input
from isoscape.runtime.vectors import readable
from isoscape.tables import SECOND_TABLE, Table, TableSource, read_table

_BATCH = 20_000
_LONGEST_EDGE_KM = 5
"""A straight edge bends in another projection; one this short bends by under a metre."""
_SMALL_METRES = 20_000
_DEGREES = Grid.from_bounds((-180, -90, 180, 90), 1, LONLAT)
_EQUAL_AREA = Grid("EPSG:6933", Affine(1e5, 0, -174e5, 0, -1e5, 74e5), (148, 348))
"""The world in cells of 100 km, written out so that an import need not wait for PROJ."""


@dataclass(frozen=True, eq=False)
class Features:
    """Polygon features in their file's CRS."""

    crs: str
    shapes: np.ndarray
    attributes: pd.DataFrame

    @classmethod
    def of(cls, shapes: Any) -> "Features":
        """The features of a GeoSeries."""
        return cls(shapes.crs.to_wkt(), shapes.to_numpy(), pd.DataFrame())

    def on_grid(self, grid: Grid, bounds: Bounds) -> Polygons:
        """Ready to rasterise, within the bounds at least."""
        same = pyproj.CRS(self.crs).equals(grid.crs) and not is_geographic(grid.crs)
        batches = self._batches(np.arange(len(self.shapes)))
        if not same:
            batches = (_project(*batch, self.crs, grid, bounds) for batch in batches)
        return Polygons.pack(grid, batches)

    def areas_km2(self, bounds: Bounds) -> np.ndarray:
        """How much of each feature lies within the bounds."""
        areas = _small_areas_km2(self.shapes, self.crs, bounds)
        rows = np.flatnonzero(np.isnan(areas))
        areas[rows] = 0
        for batch in self._batches(rows):
            polygons, features = _project(*batch, self.crs, _EQUAL_AREA, bounds)
            np.add.at(areas, features, shapely.area(polygons) / 1e6)
        return areas

    def in_degrees(self, bounds: Bounds) -> tuple[np.ndarray, np.ndarray]:
        """Single polygons in WGS84, cut to the bounds and at the antimeridian, and their rows."""
        singles = _single_polygons(self.shapes, np.arange(len(self.shapes)))
        return _project(*singles, self.crs, _DEGREES, bounds)

    def _batches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, len(rows), _BATCH):
            batch = rows[start : start + _BATCH]
            yield _single_polygons(self.shapes[batch], batch)


def read_polygons(source: TableSource) -> Table:
    """A user's whole file or GeoDataFrame, which has polygons and a CRS that fits them."""
    table = read_table(source, section=SECOND_TABLE)
    if table.geometry is None or not (shapely.get_dimensions(table.geometry.values) == 2).any():
        raise IsoscapeError(f"{table.name} holds no polygons.")
    if table.geometry.crs is None:
        raise IsoscapeError(f"{table.name} has no CRS; save it again with one.")
    check_on_earth(table.name, table.geometry.crs.to_wkt(), "set it in a GIS")
    if table.geometry.crs.is_geographic and np.abs(table.geometry.total_bounds[1::2]).max() > 91:
        raise IsoscapeError(f"{table.name} is not in degrees, as its CRS says; set its real CRS.")
    return table


def read_features(
    key: str,
    path: Input,
    bounds: Bounds,
    *,
    layer: str | None = None,
    crs: str | None = None,
    columns: Sequence[str] = (),
    patches: Sequence[Bounds] = (),
) -> Features:
    """The features that may meet the bounds, or only the `patches` within them, if any are given.

    `key` is the recipe's, for messages.
    """
    where = f"{key}: {path}"
    try:
        info, read = _opened(where, path, layer)
        if not (crs := crs or info["crs"]):
            raise IsoscapeError(f'{where} has no CRS; give it one, such as "EPSG:4326".')
        check_on_earth(where, crs, 'give it that, such as "EPSG:4326"')
        extent = info["total_bounds"] or (0, 0, 0, 0)
        if is_geographic(crs) and max(abs(extent[1]), abs(extent[3])) > 91:
            raise IsoscapeError(f"{where} is not in degrees, as its CRS says; give its real CRS.")
        headings = _headings(where, list(info["fields"]), columns)
        mask = _mask(patches, crs, extent) if len(patches) else None
        frame = read(
            columns=[*{*headings}],
            bbox=None if mask else _box(bounds, crs, extent),
            mask=mask or None,
            on_invalid="fix",
        )
    except (DataSourceError, DataLayerError) as error:
        raise IsoscapeError(f"{where} cannot be read as polygons ({error})") from None
    attributes = {name: frame[heading] for name, heading in zip(columns, headings, strict=True)}
    return Features(crs, frame.geometry.to_numpy(), pd.DataFrame(attributes, index=frame.index))


def read_column(key: str, path: Input, column: str, layer: str | None) -> pd.Series:
    """One column of all the features of a file that `read_features` has read."""
    info, read = _opened(where := f"{key}: {path}", path, layer)
    columns = _headings(where, list(info["fields"]), [column])
    return read(columns=columns, read_geometry=False)[columns[0]]


def _opened(where: str, path: Input, layer: str | None) -> tuple[dict[str, Any], Callable]:
    """What `pyogrio.read_info` says of the polygons, and their `read_dataframe`."""
    if isinstance(path, InMemory):
        return _frame_info(where, path.data, layer), partial(_read_frame, path.data)
    name = readable(location(path))
    layer = _polygon_layer(where, name, layer)
    info = pyogrio.read_info(name, layer=layer, force_total_bounds=True)
    return info, partial(pyogrio.read_dataframe, name, layer=layer)


def _frame_info(where: str, frame: Any, layer: str | None) -> dict[str, Any]:
    shapes = getattr(frame, "active_geometry_name", None)
    if not shapes or not (shapely.get_dimensions(frame.geometry.values) == 2).any():
        raise IsoscapeError(f"{where} holds no polygons; give a GeoDataFrame of them.")
    if layer:
        raise IsoscapeError(f"{where} has no layers; leave out the key layer.")
    fields = [str(name) for name in frame.columns if name != shapes]
    crs = frame.crs and frame.crs.to_wkt()
    return {"crs": crs, "total_bounds": (*frame.total_bounds,), "fields": fields}


def _read_frame(
    frame: Any, columns: list[str], bbox: Bounds | None = None, mask: Any = None, **_: Any
) -> pd.DataFrame:
    if (area := mask or (bbox and shapely.box(*bbox))) is not None:
        frame = frame.iloc[frame.sindex.query(area, "intersects", sort=True)]
    kept = frame.rename(columns=str)[[*columns, str(frame.active_geometry_name)]]
    # A file holds categories as plain values.
    plain = {it: object for it in columns if isinstance(kept[it].dtype, pd.CategoricalDtype)}
    return kept.astype(plain).reset_index(drop=True)


def _small_areas_km2(shapes: np.ndarray, crs: str, bounds: Bounds) -> np.ndarray:
    """Those of the small shapes within the bounds, from the scale at each; NaN for the others."""
    west, south, east, north = shapely.bounds(shapes).T
    corners = np.array([[west, east, east, west], [south, south, north, north]])
    lon, lat = transformer(crs, LONLAT).transform(*corners)
    x, y = transformer(LONLAT, _EQUAL_AREA.crs).transform(lon, lat)
    with np.errstate(all="ignore"):
        box = np.abs((x[2] - x[0]) * (y[3] - y[1]) - (x[3] - x[1]) * (y[2] - y[0])) / 2e6
        small = (np.ptp(x, axis=0) < _SMALL_METRES) & (np.ptp(lat, axis=0) < _SMALL_METRES / 1e5)
        inside = in_bounds(bounds, lon, lat).all(axis=0)
        areas = shapely.area(shapes) * box / ((east - west) * (north - south))
    return np.where(small & inside, areas, np.nan)


def _polygon_layer(where: str, file: str, layer: str | None) -> str:
    kinds = dict(pyogrio.list_layers(file).tolist())
    usable = [
        name for name, kind in kinds.items() if kind and "Point" not in kind and "Line" not in kind
    ]
    if layer in usable or (layer is None and len(usable) == 1):
        return layer or usable[0]
    if not usable:
        raise IsoscapeError(f"{where} holds no polygons.")
    problem = f"has no polygon layer {layer!r}" if layer else "has several layers"
    raise IsoscapeError(f"{where} {problem}; choose one of {', '.join(usable)}.")


def _headings(where: str, fields: list[str], columns: Sequence[str]) -> list[str]:
    spelt = {field.casefold(): field for field in fields}
    for name in columns:
        if name.casefold() not in spelt:
            raise IsoscapeError(f"{where} has no column {name!r}; it has {', '.join(fields)}.")
    return [name if name in fields else spelt[name.casefold()] for name in columns]


def _box(bounds: Bounds, crs: str, extent: Bounds) -> Bounds | None:
    """A box in the file's CRS that holds the bounds, where there is one."""
    points = np.hstack([lattice(box, 101) for box in split_at_antimeridian(bounds)])
    x, y = transformer(LONLAT, crs).transform(*points)
    if not np.isfinite(x + y).all():
        return None
    margin = 0.01 * max(np.ptp(x), np.ptp(y))
    if is_geographic(crs) and max(-extent[0], extent[2]) > 180.001:
        x = np.array(extent[::2])
    return x.min() - margin, y.min() - margin, x.max() + margin, y.max() + margin


def _mask(patches: Sequence[Bounds], crs: str, extent: Bounds) -> shapely.Geometry | None:
    """The patches in the file's CRS, without those that it cannot show."""
    if is_geographic(crs) and max(-extent[0], extent[2]) > 180.001:
        return None
    x, y = transformer(LONLAT, crs).transform(*np.stack([lattice(it, 5) for it in patches], axis=1))
    boxes = np.array([x.min(axis=1), y.min(axis=1), x.max(axis=1), y.max(axis=1)])
    return shapely.union_all(shapely.box(*boxes[:, np.isfinite(boxes).all(axis=0)]))


def _single_polygons(shapes: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    while (shapely.get_type_id(shapes) > shapely.GeometryType.POLYGON).any():
        shapes, index = shapely.get_parts(shapes, return_index=True)
        features = features[index]
    kept = (shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(shapes)
    return shapes[kept], features[kept]


def _project(
    polygons: np.ndarray, features: np.ndarray, crs: str, grid: Grid, bounds: Bounds
) -> tuple[np.ndarray, np.ndarray]:
    polygons = _in_degrees(polygons, crs)
    centre = _central_meridian(grid)
    parts, owners = [np.empty(0, object)], [features[:0]]
    for box in _boxes_beside_seam(bounds, centre):
        for turn in (-360, 0, 360):
            clipped, index = _clip(polygons, (box[0] + turn, box[1], box[2] + turn, box[3]))
            parts.append(shapely.transform(clipped, lambda xy, turn=turn: xy - (turn, 0)))
            owners.append(features[index])
    order = np.argsort(np.concatenate(owners), kind="stable")
    polygons, features = _single_polygons(
        np.concatenate(parts)[order], np.concatenate(owners)[order]
    )
    if is_geographic(grid.crs):
        return polygons, features
    dense = _densified(polygons, LONLAT)
    project = transformer(LONLAT, grid.crs).transform
    return shapely.transform(dense, project, interleaved=False), features


def _in_degrees(polygons: np.ndarray, crs: str) -> np.ndarray:
    """In WGS84. A polygon across the antimeridian stays whole, with longitudes past 180."""
    to_degrees = transformer(crs, LONLAT).transform
    if is_geographic(crs):
        xy, owner = shapely.get_coordinates(polygons, return_index=True)
        near = xy[:, 0]
    else:
        polygons = _densified(polygons, crs)
        xy, owner = shapely.get_coordinates(polygons, return_index=True)
        near = to_degrees(*shapely.get_coordinates(shapely.centroid(polygons)).T)[0][owner]
    lon, lat = to_degrees(*xy.T)
    with np.errstate(invalid="ignore"):
        degrees = pd.DataFrame({"lon": wrap_longitudes(lon, centre=near), "lat": lat})
    # World maps have vertices a rounding error outside the projection's outline.
    degrees = degrees.where(np.isfinite(degrees["lon"]), axis=0).groupby(owner).ffill()
    return shapely.set_coordinates(polygons.copy(), degrees.bfill().fillna(0).to_numpy())


def _densified(polygons: np.ndarray, crs: str) -> np.ndarray:
    """With short edges. Ring by ring, because GEOS would also reshape an invalid polygon."""
    rings, owner = shapely.get_rings(polygons, return_index=True)
    longest = _LONGEST_EDGE_KM / cell_km(crs, 1)
    # GEOS refuses a ring that has collapsed to a point, and returns a flat one as a line.
    long = np.flatnonzero(shapely.length(rings) > 2 * longest)
    dense = shapely.segmentize(rings[long], longest)
    whole = shapely.get_type_id(dense) == shapely.GeometryType.LINEARRING
    rings[long[whole]] = dense[whole]
    return shapely.polygons(rings, indices=owner) if len(rings) else polygons


def _clip(polygons: np.ndarray, box: Bounds) -> tuple[np.ndarray, np.ndarray]:
    """The parts of polygons within a box, and the polygon that each is of."""
    west, south, east, north = shapely.bounds(polygons).T
    index = np.flatnonzero((east > box[0]) & (north > box[1]) & (west < box[2]) & (south < box[3]))
    leaves = ((west < box[0]) | (south < box[1]) | (east > box[2]) | (north > box[3]))[index]
    parts = polygons[index]
    parts[leaves] = shapely.intersection(shapely.make_valid(parts[leaves]), shapely.box(*box))
    return parts, index


def _central_meridian(grid: Grid) -> float:
    if is_geographic(grid.crs):
        return float(grid.x.mean())
    operation = pyproj.CRS(grid.crs).coordinate_operation
    meridians = (it for it in operation.params if "Longitude" in it.name) if operation else ()
    radians = next((float(it.value) * it.unit_conversion_factor for it in meridians), 0.0)
    return math.degrees(radians)


def _boxes_beside_seam(bounds: Bounds, centre: float) -> list[Bounds]:
    """The bounds as boxes within half a turn of a meridian, a hair short of the seam there."""
    west, south, east, north = bounds
    east += 360 * (east < west)
    low, high = centre - 180 + 1e-9, centre + 180 - 1e-9
    spans = [(max(west + turn, low), min(east + turn, high)) for turn in (-360, 0, 360)]
    return [(left, south, right, north) for left, right in spans if left < right]
