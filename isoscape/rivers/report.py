"""A river's findings, figures, methods paragraph, report and QGIS project."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from isoscape import __version__
from isoscape.builds.river import LAYER, REACHES, river_doubts, river_scores
from isoscape.distribution.maps import MAPS
from isoscape.evaluation.scores import POOR_COVERAGE
from isoscape.export.credits import Attribution
from isoscape.export.figures.layout import PAGE_WIDTH
from isoscape.export.figures.maps import draw_colour_bar, draw_graticule, draw_scale_bar, draw_sites
from isoscape.export.figures.reaches import RiverSketch
from isoscape.export.figures.saving import Gallery
from isoscape.export.figures.scales import Scale, scale_for
from isoscape.export.html import Block, Bullets, Listing, Section, write_report
from isoscape.export.qgis import Group, Layer, Lines, Points, write_project
from isoscape.export.qgis.layers import MEASURED
from isoscape.formats.layout import REPORT, SITES
from isoscape.rasters.lines import Reaches
from isoscape.rivers.result import River
from isoscape.rivers.tables import far_out
from isoscape.rivers.water import FAR_METRES
from isoscape.runtime.describing import counted, some
from isoscape.tables import describe_columns

_MOST_LISTED = 200
_TESTS = {"": "Reaches left out", "spatial_": "Blocks left out"}
_REMARKED = {
    "the concentration '": "With a concentration that is not used",
    "taken as river water": "Of an unknown substrate, and taken as river water",
}
_DISSOLVED = "These are end members of the dissolved load, and not of the sediment."


def findings(river: River) -> list[str]:
    """How good the map is, and then what to check. `river_doubts` has the graver matters."""
    metrics, scores = river.metrics, river.metrics["reaches"]
    lines = [
        f"Mapped {len(river.reaches):,} reaches from {counted(river.sites, 'sample')} on "
        f"{scores['reaches']:,} of them, weighted by {metrics['weights']}.",
        *river_scores(metrics, river.quantity),
    ]
    # Only a shortfall that chance would seldom give is worth a word.
    if scores["coverage95"] < min(POOR_COVERAGE, 0.95 - 2 * np.sqrt(0.0475 / scores["reaches"])):
        lines.append("The intervals are too narrow; look for a wrong value or a wrong reach.")
    return [*lines, *metrics["notes"], *_about_pieces(river), *_about_places(river)]


def _about_pieces(river: River) -> Iterator[str]:
    if len(loose := river.pieces[1:]):
        yield (
            f"Not joined to the main river: {counted(loose, 'piece')}, with "
            f"{loose['km'].sum():,.0f} km of line, whose water does not reach it. Their lowest "
            f"reaches are {some(loose['outlet'].astype(str), 5)}; see pieces.csv."
        )


def _about_places(river: River) -> Iterator[str]:
    sites = river.sites
    names = sites["id"].mask(sites["id"] == "", "row " + sites["row"].astype(str))
    if len(far := names[sites["snap_m"] > FAR_METRES]):
        yield f"Over {FAR_METRES} m from their reach: {some(far)}; see remarks.csv."
    if len(doubtful := names[sites["doubtful"]]):
        yield f"Doubtful at a confluence: {some(doubtful)}; see remarks.csv."
    if len(odd := names[far_out(sites, sites[river.quantity.name]).index].unique()):
        yield (
            f"Far outside what the others predict, the worst first: {some(odd)}. One such value "
            "can spoil the map, so check each for a typing error and for the right stream."
        )
    for kind, words in _REMARKED.items():
        if count := river.remarks["reason"].str.contains(kind).sum():
            yield f"{words}: {counted(int(count), 'sample')}; see remarks.csv."
    if len(river.dropped):
        yield f"Not used: {counted(river.dropped, 'row')}; see dropped.csv."
    if river.outlets.empty:
        return
    yield f"sources.csv has {counted(river.outlets, 'source')}. {_DISSOLVED}"
    for outlet in river.outlets.query("remark != ''").itertuples():
        yield f"The outlet {outlet.source!r}: {outlet.remark}."


def paragraph(river: River) -> str:
    """What was done, in words that can go into a paper."""
    metrics, quantity = river.metrics, river.quantity
    prior = metrics["prior"]
    mean = f"a mean that was linear in that of the map {prior!r}" if prior else "a constant mean"
    sentences = [
        f"{quantity.symbol} was predicted for {len(river.reaches):,} reaches with isoscape "
        f"{__version__}, from {len(river.sites):,} samples on {metrics['reaches']['reaches']:,} of "
        "them. A reach's value was the mean of all that enters along it and upstream of it, "
        f"weighted by {metrics['weights']}.",
        f"The logarithm of each input's excess over {quantity.possible[0]:g} was a Gaussian "
        f"process, with {mean}, an exponential covariance in distance, and an independent part for "
        "each reach. Its constants were averaged by their likelihood.",
        "Concentrations were mapped in the same way, weighted by water."
        * ("concentration" in river.sites),
        "Intervals are for a new sample. They were widened, where needed, to contain 95% of the "
        "sampled reaches when each was predicted from the others.",
        "In the validation all of this was repeated inside each fold, and each site counted once.",
        *river_scores(metrics, quantity),
        *river_doubts(metrics),
    ]
    return " ".join(filter(None, sentences))


def write_river_report(folder: Path, river: River, reaches: Reaches, figures: str | None) -> None:
    """With the figures as files too, if a format is given."""
    gallery, symbol = Gallery.for_print(folder, figures), river.quantity.symbol
    add = partial(gallery.add, shown=True)
    mapped = add(
        "river",
        partial(_maps, river, reaches),
        f"Predicted {symbol} of each reach, and the width of its 95% interval. Lines are wider "
        "where they carry more water. Dots are samples, and the triangle is the river's outlet.",
    )
    tested = add(
        "validation",
        partial(_validation, river),
        "Each sample and its prediction and 95% interval, with its reach or its block left out.",
    )
    methods = Section("Methods", [paragraph(river)])
    gallery.write_words(methods.text)
    sections = [
        Section(
            "Findings",
            [Bullets([*river_doubts(river.metrics), *findings(river)]), *filter(None, [mapped])],
        ),
        Section("Validation", [*filter(None, [tested]), *_listed(river.sites, "sites")]),
        Section("Tributaries", _listed(river.outlets, "outlets", _DISSOLVED)),
        Section("Pieces of the network", _listed(river.pieces, "pieces")),
        Section("Rows to check", _listed(river.remarks, "remarks")),
        Section("Rows not used", _listed(river.dropped, "dropped")),
        methods,
        Section("How the tables were read", [Bullets(describe_columns(river.columns))]),
    ]
    write_report(folder / REPORT, f"{symbol} along the river", [it for it in sections if it.blocks])


def _listed(table: pd.DataFrame, stem: str, *words: str) -> list[Block]:
    shown = table.filter(regex="^(?!spatial_|lon$|lat$|fold$)")[:_MOST_LISTED]
    listing = Listing(shown, f"From {stem}.csv", "{:.5g}", folded=len(table) > 30)
    return [*words, listing] if len(table) else []


def _scales(river: River) -> dict[str, Scale]:
    table = river.reaches
    return {
        "mean": scale_for(table["mean"], "ratio"),
        "width95": scale_for(table["width95"], "spread"),
    }


def _maps(river: River, reaches: Reaches) -> Figure:
    sketch, table = RiverSketch(reaches, river.reaches["water_share"].to_numpy()), river.reaches
    columns = 2 if sketch.shown.aspect > 0.55 else 1
    height = 2 / columns * (sketch.shown.aspect * (PAGE_WIDTH / columns - 0.4) + 0.9)
    figure = Figure((PAGE_WIDTH, height), layout="compressed")
    labels = f"Predicted {river.quantity.typeset}", "Width of the 95% interval"
    panels = figure.subplots(2 // columns, columns)
    for axes, label, (column, scale) in zip(panels, labels, _scales(river).items(), strict=True):
        sketch.draw(axes, np.searchsorted(scale.breaks, table[column]), scale.colours)
        draw_graticule(axes, sketch.shown)
        colours, norm = scale.for_matplotlib()
        draw_colour_bar(axes, ScalarMappable(norm, colours), sketch.shown, scale, label)
        draw_sites(axes, sketch.shown, river.sites)
        outlet = river.pieces[:1]
        axes.plot(*sketch.shown.project(outlet["lon"], outlet["lat"]), "kv", ms=5, zorder=4)
    draw_scale_bar(panels[0])
    return figure


def _validation(river: River) -> Figure:
    figure = Figure((PAGE_WIDTH, 3.4), layout="constrained")
    observed = river.sites[river.quantity.name]
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (prefix, title) in zip(panels, _TESTS.items(), strict=True):
        mean, lower, upper = (river.sites[prefix + it] for it in ("mean", "lower95", "upper95"))
        inside = observed.between(lower, upper)
        axes.vlines(observed, lower, upper, "0.75", lw=0.5)
        axes.plot(observed[inside], mean[inside], "o", ms=2.5, label="Inside its interval")
        axes.plot(observed[~inside], mean[~inside], "s", ms=3, c="#d7191c", label="Outside")
        axes.axline((observed.min(),) * 2, slope=1, c="black", lw=0.5)
        axes.set(title=title, xlabel=f"Measured {river.quantity.typeset}")
    margin = np.ptp(observed) / 4
    panels[0].set(ylabel="Predicted", ylim=(observed.min() - margin, observed.max() + margin))
    panels[0].legend(loc="upper left")
    return figure


def write_river_project(folder: Path, river: River, files: tuple[str, ...]) -> None:
    """One map of the reaches shows at a time, under the samples. `files` are the inputs' names."""
    scales, quantity, credit = _scales(river), river.quantity, Attribution(files=files)
    lines = partial(Lines, REACHES, layer=LAYER, width_mm=0.25, widths="water_share", credit=credit)
    maps = [
        lines(f"{quantity.symbol}, {MAPS[it]}", column=it, scale=scales.get(it, scales["mean"]))
        for it in ("mean", "lower95", "upper95", "width95")
    ]
    layers: list[Layer] = [
        Points(SITES, "Samples", column=quantity.name, scale=scales["mean"], key=MEASURED),
        Group("Reaches", maps, exclusive=True),
    ]
    if len(river.outlets):
        layers.insert(0, Points(river.outlets, "Outlets", colour="#ffffff", label="source"))
    write_project(folder, layers, f"{quantity.symbol} along the river")
