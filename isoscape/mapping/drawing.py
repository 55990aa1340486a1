"""A build's figures as PNG files in memory, each drawn by a task of its own."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from isoscape.export.figures import DRAWING_LOCK, PRINT_DPI, REPORT_DPI, png_of
from isoscape.mapping import figures
from isoscape.mapping.result import Build
from isoscape.runtime.digests import digest
from isoscape.runtime.progress import Progress, silent
from isoscape.runtime.runner import Runner

Drawings: TypeAlias = Mapping[str, bytes]
"""`print` is the content of `map.png`, and the others go into the report."""


def draw_figures(build: Build, runner: Runner, progress: Progress = silent) -> Drawings:
    """From the maps that are in the build's folder."""
    folder, metrics = build.folder, build.metrics
    importance = {"Share of the impurity that the splits remove": metrics["importance"]}
    makers = {
        "map": partial(figures.map_figure, folder, build.sites),
        "intervals": partial(figures.interval_maps, folder),
        "applicability": partial(figures.applicability_maps, folder, build.sites),
        "predictions": partial(figures.observed_against_predicted, build.scored_sites, metrics),
        "coverage": partial(figures.coverage_curves, metrics),
        "importance": partial(figures.importance_bars, pd.DataFrame(importance)),
    }
    with runner.sharing(makers, f"isoscape-figures-{digest(str(folder))}") as run:
        drawn = run(_draw, list(makers), "Drawing the figures", progress)
    return {name: png for some in drawn for name, png in some.items()}


def _draw(makers: Mapping[str, Callable[[], Figure]], name: str) -> Drawings:
    with DRAWING_LOCK:
        png = png_of(makers[name](), PRINT_DPI if name == "map" else REPORT_DPI)
    return {"print": png, name: _halved(png)} if name == "map" else {name: png}


def _halved(png: bytes) -> bytes:
    buffer = io.BytesIO()
    Image.open(io.BytesIO(png)).convert("RGB").reduce(2).save(buffer, "png")
    return buffer.getvalue()
