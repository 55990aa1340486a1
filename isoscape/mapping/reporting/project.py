"""A build's styles and QGIS project."""

from contextlib import suppress
from pathlib import Path

from isoscape.export.figures.scales import Kind, Scale, scale_of
from isoscape.export.qgis.layers import Group, Layer, Points, Raster
from isoscape.export.qgis.project import write_project
from isoscape.export.style import render_for_qgis, write_scale
from isoscape.formats import layout
from isoscape.isotopes import Quantity

_BUILD_MAPS: dict[str, tuple[str, Kind]] = {
    "mean": ("Mean", "ratio"),
    "median": ("Median", "ratio"),
    "lower95": ("Lower end of the 95% interval", "ratio"),
    "upper95": ("Upper end of the 95% interval", "ratio"),
    "sd": ("Standard deviation", "spread"),
    "width95": ("Width of the 95% interval", "spread"),
}


def write_build_project(folder: Path, quantity: Quantity) -> Path:
    """Style every map of a build, and write the project that shows them with the sites."""
    paths = {name: folder / layout.raster_file(name) for name in layout.SHOWN_MAPS}
    for name, scale in (scales := scales_of(folder)).items():
        write_scale(paths[name], scale)
    sites = f"Sites, measured {quantity.label}"
    layers: list[Layer] = [
        Points(
            layout.SITES,
            sites,
            column=quantity.name,
            scale=scales["mean"],
            size_mm=1.8,
            expanded=False,
        )
    ]
    if "unseen_class" in scales:
        unseen = "Has a class that no site has"
        layers.append(Raster(paths["unseen_class"].name, unseen, visible=False, expanded=False))
    layers.append(Raster(paths["applicability"].name, "Applicability"))
    maps = [
        Raster(paths[it].name, name, expanded=it == "mean") for it, (name, _) in _BUILD_MAPS.items()
    ]
    layers.append(Group(f"Predicted {quantity.label}", maps, exclusive=True))
    return write_project(folder, layers, title=f"{quantity.label} isoscape")


def scales_of(folder: Path) -> dict[str, Scale]:
    """The colours of each map that is in a build's folder."""
    kinds: dict[str, Kind] = {name: kind for name, (_, kind) in _BUILD_MAPS.items()}
    kinds |= {"applicability": "applicability", "unseen_class": "flag"}
    shared = scale_of(folder / layout.raster_file("mean"), "ratio")
    return {
        name: shared if kind == "ratio" else scale_of(path, kind)
        for name, kind in kinds.items()
        if (path := folder / layout.raster_file(name)).exists()
    }


def is_own_style(path: Path) -> bool:
    """Whether a file is the very style that its raster would be given."""
    with suppress(OSError, ValueError, KeyError):
        if path.suffix == ".qml":
            made = render_for_qgis("style.qml", scale=scales_of(path.parent)[path.stem])
            return path.read_text(encoding="utf-8").split() == made.split()
    return False
