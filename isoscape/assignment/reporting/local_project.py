"""The QGIS project of `local`, and the layers of find sites that `assign` shares."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from isoscape.assignment.figures.ranges import OUT
from isoscape.assignment.landscape.maps import IsotopeMap
from isoscape.assignment.locality.judgement import Judgement
from isoscape.assignment.locality.rule import COMPATIBLE, DECIDED, NOT_LOCAL
from isoscape.builds.backdrop import Backdrop
from isoscape.export.credits import Attribution
from isoscape.export.qgis import Layer, Points, write_project
from isoscape.export.qgis.layers import MEASURED

_NO_VERDICT = "no verdict"
_COLOURS = {COMPATIBLE: "#ffffff", "some not local": "#fdae6b", NOT_LOCAL: OUT}
_COLOURS |= {_NO_VERDICT: "#969696"}
_SIZE_MM = 3.2
_LEAST_BACKDROP_KM = 100


def write_local_project(
    folder: Path, ranges: pd.DataFrame, judged: Judgement | None, records: Sequence[IsotopeMap]
) -> None:
    """The sites with their verdicts, or else with their ranges, over a build's map."""
    places = ranges.dropna(subset="lon").drop_duplicates(["id", "lon", "lat"])
    if judged:
        layers = find_layers(judged, "verdicts.csv")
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


def find_layers(judged: Judgement, table: str) -> list[Layer]:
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
