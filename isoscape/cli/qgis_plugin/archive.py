"""`write_qgis_plugin`: the ZIP that QGIS installs."""

import io
import json
import os
import sys
from importlib.resources import files
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from isoscape import __version__
from isoscape.cli.qgis_plugin.definitions import describe_commands
from isoscape.export.basemap import LOOKS
from isoscape.export.style import QGIS_VERSION
from isoscape.formats import layout
from isoscape.runtime.files import PathLike, free_file, write_bytes
from isoscape.runtime.output.record import RECORD_NAME

_FOLDER = "isoscape_processing"
"""Not "isoscape", which would hide the package where QGIS shares its Python."""
_SET_BY_QGIS = (
    *("PYTHONHOME", "PYTHONPATH", "PYTHONSTARTUP", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("PROJ_LIB", "PROJ_DATA", "GDAL_DATA", "GDAL_DRIVER_PATH", "GEOTIFF_CSV"),
)
"""QGIS points these at its own libraries, which are not ours."""
_METADATA = f"""\
[general]
name=isoscape
version={__version__}
qgisMinimumVersion={QGIS_VERSION}
description=Isoscapes, local ranges, origins and sediment unmixing in the Processing toolbox
about=It runs the isoscape command, which must be installed on this computer.
author=The isoscape project
category=Analysis
hasProcessingProvider=yes
"""


def write_qgis_plugin(output: PathLike = "isoscape.zip", *, overwrite: bool = False) -> Path:
    """Write a plugin that puts the commands into QGIS's Processing toolbox.

    It runs them with the Python that wrote it, so write it again after moving or upgrading that.

    Parameters
    ----------
    output
        The file to write, for QGIS's "Install from ZIP".
    overwrite
        Whether to replace that file.

    Returns
    -------
    pathlib.Path
        The file.

    Examples
    --------
    >>> isoscape.write_qgis_plugin("isoscape.zip").name
    'isoscape.zip'
    """
    path = free_file(output, ".zip", overwrite=overwrite)
    sources = (files("isoscape.cli.qgis_plugin") / "provider").iterdir()
    contents = {it.name: it.read_text("utf-8") for it in sources if it.name.endswith(".py")}
    contents |= {"metadata.txt": _METADATA, "isoscape.json": _settings()}
    with ZipFile(buffer := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, text in sorted(contents.items()):
            archive.writestr(f"{_FOLDER}/{name}", text)
    write_bytes(path, buffer.getvalue())
    return path


def _settings() -> str:
    from isoscape.builds import backdrop
    from isoscape.cli import app

    kept = [it for it in (*_SET_BY_QGIS, "ISOSCAPE_DATA") if it in os.environ]
    settings = {
        "version": __version__,
        "program": [sys.executable, "-P", "-m", "isoscape"],
        "environment": {name: os.environ[name] for name in kept},
        "set_by_qgis": _SET_BY_QGIS,
        "record": RECORD_NAME,
        "project": layout.PROJECT,
        "report": layout.REPORT,
        "whole_by_itself": layout.raster_file(layout.MEAN_AND_SD),
        "backdrop": backdrop.FILES[0],
        "opaque_layer": LOOKS["land"].label,
        "commands": describe_commands(app),
    }
    return json.dumps(settings, indent=1, default=str)
