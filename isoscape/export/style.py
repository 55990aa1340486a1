"""QGIS styles: the `.qml` that QGIS loads by itself with the raster of the same name."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from isoscape.export.figures.scales import Kind, Scale, scale_of
from isoscape.export.templating import render
from isoscape.runtime.files import write_text

QGIS_VERSION = "3.22.0"
"""The oldest QGIS that the files are written for. Later ones read them too."""

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_style(raster: Path, kind: Kind, names: Mapping[int, str] | None = None) -> Scale:
    """Write the QGIS style beside a raster.

    Parameters
    ----------
    raster
        A GeoTIFF.
    kind
        What it holds, such as "ratio", "spread", "amount" or "classes".
    names
        Labels for class codes.

    Returns
    -------
    Scale
        The breaks and colours that were written.

    Examples
    --------
    >>> from isoscape.export.style import write_style
    >>> scale = write_style(Path("demo/median.tif"), "ratio")
    """
    scale = scale_of(raster, kind, names)
    write_scale(raster, scale)
    return scale


def write_scale(raster: Path, scale: Scale) -> None:
    """Write the `.qml` for a scale that is already known, without reading the raster."""
    write_text(raster.with_suffix(".qml"), render_for_qgis("style.qml", scale=scale))


def render_for_qgis(template: str, **values: Any) -> str:
    """Fill one of the QGIS templates, without the characters that XML cannot hold."""
    text = render(template, qgis_version=QGIS_VERSION, **values)
    return _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", text)
