"""An assignment's files for a GIS: rasters with their styles, and regions."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import shapely
from rasterio.windows import Window

from isoscape.assignment.inference.posterior import Blocks, Posterior, Region
from isoscape.assignment.inference.summaries import Summary
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.landscape.rivers import RiverLandscape
from isoscape.assignment.locality.judge import Row
from isoscape.errors import WriteError
from isoscape.export.cog import Bands, write_cog
from isoscape.export.figures.scales import BLUES, REDS, ProbabilityTally
from isoscape.export.outlines import outlines
from isoscape.export.style import write_scale
from isoscape.runtime.memory import SpillingList
from isoscape.runtime.vectors import writable

REGIONS = "regions.gpkg"
MOST_UNROUNDED = 100_000
"""On a map of more cells, probabilities are stored to 1 part in 4,000, in under half the space."""

_BATCH_BYTES = 32 * 2**20


def write_posterior(path: Path, posterior: Posterior, answer: Summary, widest: float) -> None:
    """A posterior's raster, which says in its band's name and its colours if no place fits."""
    summary = answer.summary
    name = "Probability of origin" + ("" if summary["fits"] else " (NO PLACE ON THE MAP FITS)")
    tags = {"ID": summary["id"], "FITS": str(summary["fits"]), "FIT_P": f"{summary['fit_p']:.6g}"}
    bands, colours = Bands([name], tags=tags), BLUES if summary["fits"] else REDS
    write_probabilities(path, posterior.landscape, posterior.blocks(), bands, widest, colours)


def write_probabilities(
    path: Path,
    landscape: Landscape,
    blocks: Blocks,
    bands: Bands,
    widest: float,
    colours: Sequence[str] = BLUES,
) -> None:
    """A float32 COG, styled as nested regions of which the `widest` holds that share."""
    if landscape.count > MOST_UNROUNDED:
        bands = replace(bands, significant_bits=12, finest_overview=4)
    tally = ProbabilityTally(bands.rounded)

    def counted() -> Iterator[tuple[Window, np.ndarray]]:
        for window, block in blocks:
            tally.add(block)
            yield window, block

    path.parent.mkdir(exist_ok=True)
    write_cog(path, landscape.grid, counted(), bands)
    write_scale(path, tally.scale(widest, colours))


@dataclass
class RegionFile:
    """The GeoPackage of regions, with a layer for each kind. Threads add to it in turns."""

    name: str
    crs: str
    kind: str
    scratch: Path | None
    _waiting: dict[str, list[tuple[bytes, Row]]] = field(default_factory=dict)
    _size: int = 0
    written: Counter[str] = field(default_factory=Counter)
    """The number of shapes in each layer."""
    turns: int = 0
    """How many have been taken."""
    _early: dict[int, SpillingList[tuple[str, bytes, Row]]] = field(default_factory=dict)
    _own: threading.local = field(default_factory=threading.local)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def turn(self, number: int) -> Iterator[None]:
        """What this thread adds meanwhile comes after what all the lower numbers add."""
        self._own.shapes = SpillingList(_BATCH_BYTES, self.scratch)
        yield
        with self._lock:
            self._early[number] = vars(self._own).pop("shapes")
            while self.turns in self._early:
                for layer, shape, row in self._early.pop(self.turns):
                    self._waiting.setdefault(layer, []).append((shape, row))
                    self._size += len(shape)
                    if self._size > _BATCH_BYTES:
                        self.flush()
                self.turns += 1

    def add(self, posterior: Posterior, answer: Summary, file: str) -> None:
        """Outline a posterior's regions. `file` is its raster, and tells equal ids apart."""
        for by, region in answer.regions.items():
            shapes = outlines(posterior.landscape.grid, posterior.inside(region))
            self.put(f"by_{by}", shapes, about_region(answer, region, file))

    def put(self, layer: str, shapes: Iterable[shapely.Geometry], row: Row) -> None:
        """Add some shapes, each with the same columns."""
        for shape in map(shapely.to_wkb, shapes):
            self._own.shapes.append((layer, shape, row), len(shape))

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
                geometry_type=self.kind,
                crs=self.crs,
                append=layer in self.written,
                # QGIS with a GDAL before 3.7 warns of later versions.
                dataset_options={"VERSION": "1.2"},
            )
            self.written[layer] += len(shapes)
        self._size = 0


def about_region(answer: Summary, region: Region, file: str, size: str = "area_km2") -> Row:
    """Its columns in the file of regions."""
    named = {"id": answer.summary["id"], "file": file, "fits": answer.summary["fits"]}
    return named | {"probability": region.probability, size: region.area_km2}


@contextmanager
def open_regions(path: Path, landscape: Landscape) -> Iterator[RegionFile]:
    """A file of regions that is whole when the block ends. GDAL hides some failures to write."""
    with writable(path) as name:
        crs, kind = landscape.grid.crs, "MultiPolygon"
        if isinstance(landscape, RiverLandscape):
            crs, kind = landscape.river.reaches.crs, "MultiLineString"
        yield (regions := RegionFile(name, crs, kind, landscape.scratch))
        regions.flush()
        for layer, count in regions.written.items():
            if len(pyogrio.read_bounds(name, layer)[0]) != count:
                raise WriteError.of(path.name)


def _column(values: list[Any]) -> np.ndarray:
    return np.array(values, object if isinstance(values[0], str) else None)
