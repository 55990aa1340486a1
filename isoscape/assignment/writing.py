"""An assignment's files for a GIS: rasters with their styles, regions, and the QGIS project."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import shapely
from rasterio.windows import Window

from isoscape.assignment.landscape import Landscape
from isoscape.assignment.outlines import outlines
from isoscape.assignment.posterior import Blocks, Posterior
from isoscape.assignment.summaries import Questions, Row, Summary
from isoscape.assignment.wording import title_of
from isoscape.errors import WriteError
from isoscape.export.cog import Bands, write_cog
from isoscape.export.qgis import Group, Layer, Points, Raster, Regions, write_project
from isoscape.export.scales import scale_for
from isoscape.export.style import write_scale
from isoscape.grid import Grid
from isoscape.runtime.vectors import writable

REGIONS = "regions.gpkg"
MOST_IN_PROJECT = 100
"""QGIS opens every layer as it loads a project. The other rasters still have their styles."""

_STYLE_CELLS = 4096
_BATCH_BYTES = 32 * 2**20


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
