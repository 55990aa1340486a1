"""A build's styles and QGIS project."""

from pathlib import Path

from isoscape.export.qgis.layers import Group, Layer, Points, Raster
from isoscape.export.qgis.project import write_project
from isoscape.export.scales import Kind, scale_of
from isoscape.export.style import write_scale, write_style

_BUILD_MAPS: dict[str, tuple[str, Kind]] = {
    "mean": ("Mean", "ratio"),
    "median": ("Median", "ratio"),
    "lower95": ("Lower end of the 95% interval", "ratio"),
    "upper95": ("Upper end of the 95% interval", "ratio"),
    "sd": ("Standard deviation", "spread"),
    "width95": ("Width of the 95% interval", "spread"),
}


def write_build_project(folder: Path) -> Path:
    """Style every map of a build, and write the project that shows them with the sites."""
    maps, ratios = [], scale_of(folder / "mean.tif", "ratio")
    for stem, (name, kind) in _BUILD_MAPS.items():
        raster = folder / f"{stem}.tif"
        write_scale(raster, ratios if kind == "ratio" else scale_of(raster, kind))
        maps.append(Raster(raster.name, name, expanded=stem == "mean"))
    layers: list[Layer] = [
        Points(
            "sites.csv",
            "Sites, measured 87Sr/86Sr",
            scale=ratios,
            size_mm=1.8,
            expanded=False,
        )
    ]
    if (folder / "unseen_class.tif").exists():
        write_style(folder / "unseen_class.tif", "flag")
        layers.append(
            Raster(
                "unseen_class.tif", "Has a class that no site has", visible=False, expanded=False
            )
        )
    write_style(folder / "applicability.tif", "applicability")
    layers.append(Raster("applicability.tif", "Applicability"))
    layers.append(Group("Predicted 87Sr/86Sr", maps, exclusive=True))
    return write_project(folder, layers, title="87Sr/86Sr isoscape")
