"""A river as a landscape: each reach is a cell, and its length stands for the cell's area."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from isoscape.assignment.landscape.assumptions import Assumptions
from isoscape.assignment.landscape.bands import Band, only_band
from isoscape.assignment.landscape.cells import (
    SHORE_KM,
    CellSubset,
    Landscape,
    MappedChunk,
    Nouns,
)
from isoscape.assignment.landscape.chunks import (
    MASKED,
    further_layer,
    is_outline,
    log_of_prior,
    named_shapes,
)
from isoscape.assignment.landscape.likelihood import Likelihood
from isoscape.assignment.landscape.maps import IsotopeMap, raster_data
from isoscape.assignment.measurements.specimens import Site
from isoscape.builds.river import StoredRiver, river_doubts
from isoscape.errors import IsoscapeError, option
from isoscape.export.framing import frame_of
from isoscape.grid import LONLAT, transformer
from isoscape.rasters.features import read_polygons
from isoscape.runtime.digests import hash_of


class RiverLandscape(Landscape):
    """It has one chunk, whose `index` holds the reaches' rows in the `river`."""

    words = Nouns("reach", "reaches", "km", "length of river", "river")

    def __init__(
        self, river: StoredRiver, likelihood: Likelihood, cells: MappedChunk, **about: Any
    ) -> None:
        chunks = [cells] * bool(len(cells.index))
        super().__init__(frame_of(river.reaches), likelihood, chunks, **about)
        self.river, self.rows = river, cells.index
        self._middles = river.reaches.middles.to_numpy()[self.rows]
        self._lines = shapely.STRtree(river.reaches.flat[self.rows])
        self.remarks += river_doubts(river.metrics)

    def in_own_units(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.rename(
            columns=lambda it: "length_km" if it == "area_km2" else it.replace("_km2", "_km")
        )

    def fingerprint(self) -> str:
        return hash_of([super().fingerprint(), self._middles, self.river.table])

    def centres(
        self, parts: Iterable[tuple[MappedChunk, np.ndarray | slice]]
    ) -> tuple[np.ndarray, np.ndarray]:
        lon, lat = np.vstack([self._middles[at] for _, at in parts]).T
        return lon, lat

    def share_beyond_edge(self, site: Site, km: float) -> float:
        return 0.0

    def share_of_circle(self, area_km2: float, km: float) -> float:
        return np.nan

    def _cell_at(self, site: Site) -> CellSubset | None:
        for (chunk, positions), km in self._within(site, SHORE_KM):
            return CellSubset(chunk, positions[[km.argmin()]])
        return None

    def _within(self, site: Site, km: float) -> list[tuple[CellSubset, np.ndarray]]:
        (point,) = self.river.reaches.points({"lon": np.array(site[:1]), "lat": np.array(site[1:])})
        near = np.sort(self._lines.query(point, "dwithin", 1000 * km))
        distances = shapely.distance(point, self._lines.geometries[near]) / 1000
        return [(CellSubset(0, near), distances)] * bool(len(near))


def read_river(
    river: StoredRiver,
    maps: Sequence[IsotopeMap],
    given: Assumptions,
    likelihood: Likelihood,
    scratch: Path | None,
) -> tuple[RiverLandscape, Counter[str]]:
    """Further maps, a prior, a mask and polygons count at each reach's middle.

    Also gives the number of reaches that were left out, by reason.
    """
    places = river.reaches.middles
    layers = [river.distribution(normal=given.likelihood == "normal")]
    gaps = {} if given.mask is None else {MASKED: ~_in_mask(given.mask, places)}
    for isotope in maps[1:]:
        whole = isotope.whole(given.likelihood, quickly=False)
        bands = whole or isotope.bands(is_first=False, quickly=False)
        layer, lacking = further_layer(isotope, bands, lambda it: _values(it, places))
        layers.append(layer)
        gaps |= lacking
    prior = None
    if given.prior is not None:
        band = only_band(raster_data(given.prior), "a prior")
        prior = log_of_prior(band, _values(band, places))
        gaps["have no value in the prior"] = np.isnan(prior)
    kept, lost = np.ones(len(places), bool), Counter[str]()
    for reason, gap in gaps.items():
        lost[reason], kept = int((gap & kept).sum()), kept & ~gap
    named = {} if given.polygons is None else named_shapes(given.polygons, given.polygon_name)
    km = river.reaches.km[kept]
    cells = MappedChunk(
        Window(0, 0, len(places), 1),
        np.flatnonzero(kept),
        km,
        km if given.area_weights else np.ones(len(km)),
        tuple(layer.where(kept) for layer in layers),
        None if prior is None else prior[kept],
        tuple(np.flatnonzero(_inside(shapes, places[kept])) for shapes in named.values()),
        means=river.table["mean"].to_numpy()[kept],
    )
    about = {"polygons": [*named], "scratch": scratch, "distance_prior": given.distance_prior}
    return RiverLandscape(river, likelihood, cells, **about), lost


def refuse_narrowing(first: IsotopeMap, of_animals: bool) -> None:
    """How much less animals scatter than plants and soils was measured on land."""
    if first.river and of_animals:
        raise IsoscapeError(
            f"{option('material', 'animal')} narrows a map of the land, and a river's range is "
            "already that of the water which a fish lives in; leave it out."
        )


def _values(band: Band, places: pd.DataFrame) -> np.ndarray:
    with closing(band):
        return band.at_places(places)


def _in_mask(source: Any, places: pd.DataFrame) -> np.ndarray:
    if is_outline(source):
        return _inside(read_polygons(source).geometry, places)
    return _values(only_band(raster_data(source), "a mask"), places) > 0


def _inside(shapes: Any, places: pd.DataFrame) -> np.ndarray:
    to_theirs = transformer(LONLAT, shapes.crs.to_wkt()).transform
    points = shapely.STRtree(shapely.points(*to_theirs(*places.to_numpy().T)))
    return np.isin(np.arange(len(places)), points.query(shapes.to_numpy(), "intersects")[1])
