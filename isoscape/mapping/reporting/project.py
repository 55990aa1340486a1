"""A build's styles and QGIS project."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from isoscape.export.credits import Attribution
from isoscape.export.figures.maps import preview
from isoscape.export.figures.scales import (
    PALETTES,
    Kind,
    Scale,
    classes_between,
    scale_for,
    scale_of,
)
from isoscape.export.qgis.layers import MEASURED, Group, Layer, Points, Raster
from isoscape.export.qgis.overlays import HATCHED_SIDE, hatching
from isoscape.export.qgis.project import write_project
from isoscape.export.style import render_for_qgis, write_scale
from isoscape.formats import layout
from isoscape.isotopes import QUANTITIES, Quantity
from isoscape.mapping.provenance import provenance
from isoscape.recipe import Recipe

_BUILD_MAPS: dict[str, tuple[str, Kind]] = {
    "mean": ("Mean", "ratio"),
    "median": ("Median", "ratio"),
    "lower95": ("Lower end of the 95% interval", "ratio"),
    "upper95": ("Upper end of the 95% interval", "ratio"),
    "sd": ("Standard deviation", "spread"),
    "width95": ("Width of the 95% interval", "spread"),
}
_FLAGS = {"unseen_class": "Has a class that no site has", "applicability": "Applicability"}
_KINDS: dict[str, Kind] = {name: kind for name, (_, kind) in _BUILD_MAPS.items()}
_KINDS |= {"applicability": "applicability", "unseen_class": "flag"}


def write_build_project(
    folder: Path,
    quantity: Quantity,
    scales: dict[str, Scale],
    recipe: Recipe | None = None,
) -> Path:
    """Style every map of a build, and write the project that shows them with the sites."""
    paths = {name: folder / layout.raster_file(name) for name in layout.SHOWN_MAPS}
    for name, scale in scales.items():
        write_scale(paths[name], scale)
    tables = provenance(recipe, {}).recipe if recipe else {}
    credit = Attribution.of(tables)
    raster = partial(Raster, credit=credit, expanded=False)
    sites = Points(
        layout.SITES,
        "Sites",
        column=quantity.name,
        scale=scales["mean"],
        key=MEASURED,
        size_mm=1.8,
        credit=Attribution.of(tables, "samples", "background"),
    )
    hidden = [
        raster(paths[it].name, name, visible=False) for it, name in _FLAGS.items() if it in scales
    ]
    maps = [
        raster(paths[it].name, name, expanded=it == "mean") for it, (name, _) in _BUILD_MAPS.items()
    ]
    layers: list[Layer] = [
        sites,
        *hatching(preview(paths["applicability"], HATCHED_SIDE), credit),
        Group("Where to be careful", hidden, expanded=False),
        Group(f"Predicted {quantity.with_units(quantity.symbol)}", maps, exclusive=True),
    ]
    return write_project(folder, layers, title=f"{quantity.symbol} isoscape")


def scales_of(folder: Path, quantity: Quantity) -> dict[str, Scale]:
    """The colours of each map that is in a build's folder."""
    shared = scale_of(folder / layout.raster_file("mean"), "ratio").painted(quantity.palette)
    return {
        name: shared if kind == "ratio" else scale_of(path, kind)
        for name, kind in _KINDS.items()
        if (path := folder / layout.raster_file(name)).exists()
    }


def is_own_style(path: Path) -> bool:
    """Whether a file is the very style that isoscape writes for the class limits that it has."""
    with suppress(OSError, ValueError, LookupError, ElementTree.ParseError):
        if path.suffix == ".qml":
            text = path.read_text(encoding="utf-8")
            scale = _scale_in(text, kind := _KINDS[path.stem])
            palettes = {it.palette for it in QUANTITIES} if kind == "ratio" else ()
            made = (
                render_for_qgis("style.qml", scale=it)
                for it in (scale, *map(scale.painted, palettes))
            )
            return any(text.split() == it.split() for it in made)
    return False


def _scale_in(style: str, kind: Kind) -> Scale:
    if kind not in PALETTES:
        return scale_for(np.empty(0), kind)
    shader = ElementTree.fromstring(style).findall(".//colorrampshader")[0]
    breaks = [float(it.attrib["value"]) for it in shader.iter("item")][:-1]
    return classes_between(breaks, kind, int(shader.attrib["labelPrecision"]))
