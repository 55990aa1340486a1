"""The QGIS project of `assign`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from affine import Affine

from isoscape.assignment.figures.captions import title_of
from isoscape.assignment.inference.summaries import Questions
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.landscape.maps import IsotopeMap
from isoscape.assignment.landscape.rivers import RiverLandscape
from isoscape.assignment.locality.judge import Row
from isoscape.assignment.locality.judgement import Judgement
from isoscape.assignment.locality.rule import DECIDED
from isoscape.assignment.reporting.gis import REGIONS
from isoscape.assignment.reporting.local_project import find_layers
from isoscape.assignment.reporting.reaches import RIVER_LAYER, UNION_LAYER
from isoscape.export.credits import Attribution
from isoscape.export.figures.maps import Preview
from isoscape.export.figures.scales import BLUES, REDS, REST, Scale, nested_levels
from isoscape.export.qgis import Group, Layer, Lines, Raster, Regions, write_project
from isoscape.export.qgis.overlays import HATCHED_SIDE, hatching

MOST_IN_PROJECT = 100
"""QGIS opens every layer as it loads a project. The other rasters still have their styles."""


def write_origins_project(
    folder: Path,
    mapped: Sequence[Row],
    unions: Mapping[str, str],
    questions: Questions,
    landscape: Landscape,
    judged: Judgement,
    records: Sequence[IsotopeMap],
) -> None:
    """One posterior shows at a time, under its regions. `unions` has the files by group."""
    credit = _credit(records)
    if isinstance(landscape, RiverLandscape):
        layers = [
            *find_layers(judged, "summary.csv"),
            *_on_river(mapped, unions, questions, credit),
        ]
        write_project(folder, layers, title="Origins")
        return
    groups = [_group(row, questions, credit) for row in mapped[:MOST_IN_PROJECT]]
    rasters = [
        Raster(file, f"Any of {name}", expanded=False, credit=credit, highest_first=True)
        for name, file in unions.items()
    ]
    origins = Group("Origins", [*groups, *rasters[:MOST_IN_PROJECT]], exclusive=True)
    veil = hatching(_veil(landscape), credit)
    write_project(folder, [*find_layers(judged, "summary.csv"), *veil, origins], title="Origins")


def _group(row: Row, questions: Questions, credit: Attribution) -> Group:
    outlines = Regions(REGIONS, "", where={"file": row["file"]}, visible=False, credit=credit)
    by_probability = f"{100 * questions.probability:g}% of the probability"
    by_area = f"Best {100 * questions.area:g}% of the area"
    layers: list[Layer] = [
        replace(outlines, name=by_area, layer="by_area", colour="#ff7f00"),
        replace(outlines, name=by_probability, layer="by_probability", width_mm=0.15),
        Raster(row["file"], "Probability of origin", credit=credit, highest_first=True),
    ]
    return Group(_title(row), layers, expanded=False)


def _title(row: Row) -> str:
    return title_of(row) + (
        f": {row['local']}" if row.get("local") in DECIDED and row["fits"] else ""
    )


def _on_river(
    mapped: Sequence[Row], unions: Mapping[str, str], questions: Questions, credit: Attribution
) -> list[Layer]:
    levels = nested_levels(questions.probability)
    labels = tuple(f"Best {it:.0%}" for it in levels)

    def regions(name: str, file: str, layer: str, colours: Sequence[str] = BLUES) -> Lines:
        scale = Scale(tuple(levels[:-1]), tuple(colours[-len(levels) :]), labels, 2)
        lines = Lines(REGIONS, name, "level", scale, layer=layer, width_mm=0.7, credit=credit)
        return replace(lines, where={"file": file})

    origins = [
        regions(_title(it), it["file"], "by_probability", BLUES if it["fits"] else REDS)
        for it in mapped[:MOST_IN_PROJECT]
    ]
    groups = [regions(f"Any of {name}", file, UNION_LAYER) for name, file in unions.items()]
    rest = Scale((), (REST,), ("Rest of the river",))
    return [
        Group("Origins", [*origins, *groups[:MOST_IN_PROJECT]], exclusive=True),
        Lines(REGIONS, "River", "level", rest, layer=RIVER_LAYER, width_mm=0.3, credit=credit),
    ]


def _credit(records: Sequence[IsotopeMap]) -> Attribution:
    return Attribution.joined(
        Attribution.of(it.build.recipe)
        if it.build
        else Attribution(files=tuple(path.name for path in it.paths))
        for it in records
    )


def _veil(landscape: Landscape) -> Preview:
    """2 where the map extrapolates, for every cell or, of a large map, for every so many."""
    grid = landscape.grid
    step = math.ceil(max(grid.shape) / HATCHED_SIDE)
    values = np.zeros([-(-side // step) for side in grid.shape], np.uint8)
    for cells in landscape.chunks:
        if cells.veiled is not None:
            rows, columns = cells.rows_and_columns(np.flatnonzero(cells.veiled))
            middle = (rows % step == step // 2) & (columns % step == step // 2)
            values[rows[middle] // step, columns[middle] // step] = 2
    return Preview(
        values, replace(grid, transform=grid.transform @ Affine.scale(step), shape=values.shape)
    )
