"""An assignment's files for a GIS: rasters with their styles, regions, and the QGIS project.

`rasterio.features.shapes` gives the same outlines, but as Python tuples and holding the GIL: that
took longer than all the rest of an assignment.
"""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import shapely
from rasterio.windows import Window, union
from scipy import ndimage

from isoscape.assignment.figures.captions import title_of
from isoscape.assignment.inference.posterior import Blocks, Posterior
from isoscape.assignment.inference.summaries import Questions, Summary
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.locality.judge import Row
from isoscape.errors import WriteError
from isoscape.export.cog import Bands, write_cog
from isoscape.export.figures.scales import scale_for
from isoscape.export.qgis import Group, Layer, Points, Raster, Regions, write_project
from isoscape.export.style import write_scale
from isoscape.grid import Grid, apply_affine
from isoscape.runtime.kernels.compiling import compiled
from isoscape.runtime.vectors import writable

REGIONS = "regions.gpkg"
MOST_IN_PROJECT = 100
"""QGIS opens every layer as it loads a project. The other rasters still have their styles."""

_STYLE_CELLS = 4096
_BATCH_BYTES = 32 * 2**20
SHEET = 4096
"""A map of more cells a side is outlined sheet by sheet, so that memory stays bounded."""


def write_posterior(path: Path, posterior: Posterior, answer: Summary) -> None:
    """A posterior's raster, which says in its band's name if no place fits."""
    summary = answer.summary
    name = "Probability of origin" + ("" if summary["fits"] else " (NO PLACE ON THE MAP FITS)")
    tags = {"ID": summary["id"], "FITS": str(summary["fits"]), "FIT_P": f"{summary['fit_p']:.6g}"}
    write_probabilities(path, posterior.landscape, posterior.blocks(), Bands([name], tags=tags))


def write_probabilities(path: Path, landscape: Landscape, blocks: Blocks, bands: Bands) -> None:
    """A float32 COG, styled from a sample of its cells that holds the most probable."""
    sample, step = [], landscape.count // _STYLE_CELLS + 1

    def sampled() -> Iterator[tuple[Window, np.ndarray]]:
        for window, block in blocks:
            sample.append(np.append(block.ravel()[:: step | 1], np.nanmax(block)))
            yield window, block.astype(np.float32, copy=False)

    path.parent.mkdir(exist_ok=True)
    write_cog(path, landscape.grid, sampled(), bands)
    write_scale(path, scale_for(np.concatenate(sample), "posterior"))


@dataclass
class RegionFile:
    """The GeoPackage of regions, with a layer for each kind. Threads may add to it."""

    name: str
    grid: Grid
    _waiting: dict[str, list[tuple[bytes, Row]]] = field(default_factory=dict)
    _size: int = 0
    written: Counter[str] = field(default_factory=Counter)
    """The number of shapes in each layer."""
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, posterior: Posterior, answer: Summary, file: str) -> None:
        """Outline a posterior's regions. `file` is its raster, and tells equal ids apart."""
        for by, region in answer.regions.items():
            row = {
                "id": answer.summary["id"],
                "file": file,
                "fits": answer.summary["fits"],
                "probability": region.probability,
                "area_km2": region.area_km2,
            }
            for shape in map(shapely.to_wkb, outlines(self.grid, posterior.inside(region))):
                with self._lock:
                    self._waiting.setdefault(f"by_{by}", []).append((shape, row))
                    self._size += len(shape)
                    if self._size > _BATCH_BYTES:
                        self.flush()

    def flush(self) -> None:
        """Write what waits."""
        for layer in sorted(self._waiting, reverse=True):
            shapes, rows = zip(*self._waiting.pop(layer), strict=True)
            pyogrio.raw.write(
                self.name,
                np.array(shapes, object),
                [_column([row[name] for row in rows]) for name in rows[0]],
                list(rows[0]),
                layer=layer,
                driver="GPKG",
                geometry_type="MultiPolygon",
                crs=self.grid.crs,
                append=layer in self.written,
                # QGIS with a GDAL before 3.7 warns of later versions.
                dataset_options={"VERSION": "1.2"},
            )
            self.written[layer] += len(shapes)
        self._size = 0


@contextmanager
def open_regions(path: Path, grid: Grid) -> Iterator[RegionFile]:
    """A file of regions that is whole when the block ends. GDAL hides some failures to write."""
    with writable(path) as name:
        yield (regions := RegionFile(name, grid))
        regions.flush()
        for layer, count in regions.written.items():
            if len(pyogrio.read_bounds(name, layer)[0]) != count:
                raise WriteError.of(path.name)


def write_qgis_project(
    folder: Path,
    mapped: Sequence[Row],
    unions: Mapping[str, str],
    questions: Questions,
    *,
    has_sites: bool,
) -> None:
    """One posterior shows at a time, under its regions. `unions` has the files by group."""
    groups = [_group(row, questions) for row in mapped[:MOST_IN_PROJECT]]
    rasters = [Raster(file, f"Any of {name}", expanded=False) for name, file in unions.items()]
    layers: list[Layer] = [Points("summary.csv", "Find sites")] if has_sites else []
    layers.append(Group("Origins", [*groups, *rasters[:MOST_IN_PROJECT]], exclusive=True))
    write_project(folder, layers, title="Origins")


def _group(row: Row, questions: Questions) -> Group:
    where = {"file": row["file"]}
    by_probability = f"{100 * questions.probability:g}% of the probability"
    by_area = f"Best {100 * questions.area:g}% of the area"
    layers: list[Layer] = [
        Regions(REGIONS, by_area, layer="by_area", where=where, colour="#ff7f00", visible=False),
        Regions(REGIONS, by_probability, layer="by_probability", where=where, width_mm=0.15),
        Raster(row["file"], "Probability of origin"),
    ]
    return Group(title_of(row), layers, expanded=False)


def _column(values: list[Any]) -> np.ndarray:
    return np.array(values, object if isinstance(values[0], str) else None)


def outlines(grid: Grid, blocks: Iterable[tuple[Window, np.ndarray]]) -> Iterable[shapely.Geometry]:
    """A multipolygon for each sheet with a true cell. The blocks come row by row."""
    for _, strip in groupby(blocks, lambda block: block[0].row_off // SHEET):
        sheets: dict[int, list[tuple[Window, np.ndarray]]] = {}
        for window, inside in strip:
            if inside.any():
                sheets.setdefault(window.col_off // SHEET, []).append((window, inside))
        yield from (_outline(grid, sheet) for sheet in sheets.values())


def _outline(grid: Grid, blocks: list[tuple[Window, np.ndarray]]) -> shapely.Geometry:
    whole = union([window for window, _ in blocks])
    top, left = whole.row_off - 1, whole.col_off - 1
    framed = np.zeros((whole.height + 2, whole.width + 2), bool)
    for window, inside in blocks:
        row, column = window.row_off - top, window.col_off - left
        framed[row : row + window.height, column : column + window.width] = inside
    labels = ndimage.label(framed)[0].ravel()
    corners, rings, polygons = _trace(
        labels, framed.shape[1], _ring_starts(labels, framed.shape[1])
    )
    rows, columns = np.divmod(corners, framed.shape[1])
    points = np.column_stack(apply_affine(grid.transform, columns + float(left), rows + float(top)))
    offsets = rings, polygons, np.array([0, len(polygons) - 1])
    return shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, points, offsets)[0]


def _ring_starts(labels: np.ndarray, width: int) -> np.ndarray:
    """The cells with an open top edge, patch by patch. A patch's first is on its outer ring."""
    starts = np.flatnonzero(labels[width:] > labels[:-width]) + width
    return starts[labels[starts].argsort(kind="stable")]


@compiled
def _trace(
    labels: np.ndarray, width: int, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Walk round each patch and each of its holes, with the patch on the right.

    Where a patch meets itself at a corner, the walk crosses over. Two rings then touch there, which
    is valid, whereas a ring that touches itself is not.
    """
    steps, ends = np.array([1, width, -1, -width]), np.array([1, width + 1, width, 0])
    walked = np.zeros(len(labels), np.bool_)
    # Each corner ends a top or a bottom edge, which are equally many. A ring repeats its first.
    corners = np.empty(5 * len(starts), np.int64)
    rings, polygons = np.zeros(len(starts) + 1, np.int64), np.empty(len(starts) + 1, np.int64)
    n_corners = n_rings = label = 0
    for start in starts:
        if walked[start]:
            continue
        if labels[start] != label:
            polygons[label], label = n_rings, label + 1
        cell, heading = start, 0
        while heading or not walked[cell]:
            walked[cell] |= heading == 0
            ahead, left = cell + steps[heading], (heading + 3) % 4
            turns_left = labels[ahead + steps[left]] == label
            if turns_left or labels[ahead] != label:
                corners[n_corners] = cell + ends[heading]
                n_corners += 1
                cell, heading = (
                    (ahead + steps[left], left) if turns_left else (cell, (left + 2) % 4)
                )
            else:
                cell = ahead
        corners[n_corners] = corners[rings[n_rings]]
        n_corners, n_rings = n_corners + 1, n_rings + 1
        rings[n_rings] = n_corners
    polygons[label] = n_rings
    return corners[:n_corners], rings[: n_rings + 1], polygons[: label + 1]
