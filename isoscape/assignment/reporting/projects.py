"""The QGIS projects of `assign` and of `local`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from affine import Affine

from isoscape.assignment.figures.captions import title_of
from isoscape.assignment.figures.ranges import OUT
from isoscape.assignment.inference.summaries import Questions
from isoscape.assignment.landscape.cells import Landscape
from isoscape.assignment.landscape.maps import IsotopeMap
from isoscape.assignment.landscape.rivers import RiverLandscape
from isoscape.assignment.locality.judge import Row
from isoscape.assignment.locality.judgement import Judgement
from isoscape.assignment.locality.rule import COMPATIBLE, DECIDED, NOT_LOCAL
from isoscape.assignment.reporting.gis import REGIONS
from isoscape.assignment.reporting.reaches import RIVER_LAYER, UNION_LAYER
from isoscape.builds.backdrop import Backdrop
from isoscape.export.credits import Attribution
from isoscape.export.figures.maps import Preview
from isoscape.export.figures.scales import BLUES, REDS, REST, Scale, nested_levels
from isoscape.export.qgis import Group, Layer, Lines, Points, Raster, Regions, write_project
from isoscape.export.qgis.layers import MEASURED
from isoscape.export.qgis.overlays import HATCHED_SIDE, hatching

MOST_IN_PROJECT = 100
"""QGIS opens every layer as it loads a project. The other rasters still have their styles."""

_NO_VERDICT = "no verdict"
_COLOURS = {COMPATIBLE: "#ffffff", "some not local": "#fdae6b", NOT_LOCAL: OUT}
_COLOURS |= {_NO_VERDICT: "#969696"}
_SIZE_MM = 3.2
_LEAST_BACKDROP_KM = 100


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
        layers = [*_finds(judged, "summary.csv"), *_on_river(mapped, unions, questions, credit)]
        write_project(folder, layers, title="Origins")
        return
    groups = [_group(row, questions, credit) for row in mapped[:MOST_IN_PROJECT]]
    rasters = [
        Raster(file, f"Any of {name}", expanded=False, credit=credit, highest_first=True)
        for name, file in unions.items()
    ]
    origins = Group("Origins", [*groups, *rasters[:MOST_IN_PROJECT]], exclusive=True)
    veil = hatching(_veil(landscape), credit)
    write_project(folder, [*_finds(judged, "summary.csv"), *veil, origins], title="Origins")


def write_local_project(
    folder: Path, ranges: pd.DataFrame, judged: Judgement | None, records: Sequence[IsotopeMap]
) -> None:
    """The sites with their verdicts, or else with their ranges, over a build's map."""
    places = ranges.dropna(subset="lon").drop_duplicates(["id", "lon", "lat"])
    if judged:
        layers = _finds(judged, "verdicts.csv")
    else:
        layers = [Points(places, "Places", colour="#ffffff", label="id", size_mm=_SIZE_MM)]
    if places.empty or not layers:
        return
    frame = None
    if built := records[0].build if records else None:
        km = max(ranges["km"].max(), _LEAST_BACKDROP_KM)
        backdrop = Backdrop.around(built, ranges[ranges["area_km2"] > 0], km)
        frame, scale = backdrop.frame, backdrop.scale
        if (folder / "nearest.csv").exists():
            credit = Attribution.of(built.recipe, "samples", "background")
            samples = Points("nearest.csv", "Nearest real samples", size_mm=1.8, credit=credit)
            layers.append(replace(samples, column=built.quantity.name, scale=scale, key=MEASURED))
        layers += backdrop.write(folder)
    write_project(folder, layers, "Who is local" if judged else "Local ranges", frame)


def _finds(judged: Judgement, table: str) -> list[Layer]:
    """Each site by what its individuals are, and behind those each specimen by its verdict."""
    if judged.sites.empty or (sites := judged.sites.dropna(subset="lon")).empty:
        return []
    verdicts = judged.individuals.groupby("site")["local"]
    counts = sites["site"].map(verdicts.agg(_count))
    sites = sites.assign(
        verdict=sites["site"].map(verdicts.agg(_verdict)), label=sites["site"] + "\n" + counts
    )
    shown = {it: colour for it, colour in _COLOURS.items() if it in set(sites["verdict"])}
    found = dict.fromkeys(filter(None, (it.get("local") for it in judged.rows.values())))
    each = {it: _COLOURS.get(it, _COLOURS[_NO_VERDICT]) for it in sorted(found)}
    return [
        Points(
            sites, "Find sites", column="verdict", colours=shown, label="label", size_mm=_SIZE_MM
        ),
        Points(table, "Specimens", column="local", colours=each, label="id", visible=False),
    ]


def _verdict(verdicts: pd.Series) -> str:
    decided = set(verdicts) & set(DECIDED)
    return "some not local" if len(decided) > 1 else min(decided, default=_NO_VERDICT)


def _count(verdicts: pd.Series) -> str:
    if not (tested := verdicts.isin(DECIDED).sum()):
        return _NO_VERDICT
    return f"{verdicts.eq(NOT_LOCAL).sum():,} of {tested:,} not local"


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
