"""From a command's parameters to the fields of a dialog, and from those to a command line."""

from __future__ import annotations

import itertools
import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qgis import core

from .settings import WRITTEN

_UNSET = "(as isoscape chooses)"
_WIDTH = 64
"""Letters. A longer label would push a dialog's buttons out of sight."""


def _label_of(field: dict[str, Any]) -> str:
    """An option goes by its flag, as it does in isoscape's messages."""
    if field["name"] == "OUTPUT" or not field["flag"]:
        return "Map" if field["kind"] == "map" else field["name"].capitalize()
    return f"{field['flag']} {field['form']}".strip()


def parameter_for(field: dict[str, Any]) -> Any:
    """The field of a dialog. Those that `--help` lists in a panel of their own are advanced."""
    text = _label_of(field)
    if field["flag"] and field["name"] != "OUTPUT":
        usually = f" By default: {field['usually']}." if field["usually"] else ""
        lines = " One to a line." if field["repeated"] and field["kind"] != "layer" else ""
        text = textwrap.fill(
            f"{field['help']}{usually}{lines} ({text})", _WIDTH, break_on_hyphens=False
        )
    parameter = _parameter(field, field["name"], text)
    parameter.setHelp(field["help"])
    flags = core.QgsProcessingParameterDefinition.Flag
    if not (field["required"] or field["name"] == "OUTPUT" or _is_tick_box(field)):
        parameter.setFlags(parameter.flags() | flags.FlagOptional)
    if field["panel"]:
        parameter.setFlags(parameter.flags() | flags.FlagAdvanced)
    return parameter


def _parameter(field: dict[str, Any], name: str, text: str) -> Any:
    kind, default = field["kind"], field["default"]
    if _is_tick_box(field):
        return core.QgsProcessingParameterBoolean(name, text, default)
    if kind in ("boolean", "choice"):
        return core.QgsProcessingParameterEnum(name, text, [_UNSET, *_choices(field)], False, 0)
    if kind == "layer" and field["repeated"]:
        tables = core.QgsProcessing.SourceType.TypeVector
        return core.QgsProcessingParameterMultipleLayers(name, text, tables)
    if kind == "map":
        rasters = [core.QgsProcessing.SourceType.TypeRaster]
        return core.QgsProcessingParameterMapLayer(name, text, types=rasters)
    if kind == "layer":
        return core.QgsProcessingParameterMapLayer(name, text)
    if kind == "recipe":
        return core.QgsProcessingParameterFile(name, text, fileFilter="Recipes (*.toml)")
    if kind == "new folder":
        return core.QgsProcessingParameterFolderDestination(name, text)
    if kind == "new file":
        ending = field["form"]
        return core.QgsProcessingParameterFileDestination(name, text, f"{ending[1:]} (*{ending})")
    if kind in ("integer", "number") and not field["repeated"]:
        types = core.QgsProcessingParameterNumber.Type
        number = types.Integer if kind == "integer" else types.Double
        return core.QgsProcessingParameterNumber(name, text, number, default)
    return core.QgsProcessingParameterString(name, text, default, field["repeated"])


def _is_tick_box(field: dict[str, Any]) -> bool:
    return field["kind"] in ("boolean", "word") and field["default"] is not None


def _choices(field: dict[str, Any]) -> list[str]:
    return field["choices"] or ["yes", "no"]


class Arguments:
    """What a user chose in a dialog."""

    def __init__(self, algorithm: Any, values: dict[str, Any], context: Any, feedback: Any) -> None:
        self.algorithm, self.context, self.feedback = algorithm, context, feedback
        self.values = {name: it for name, it in values.items() if it not in (None, "", core.NULL)}
        self.output = self._get("FileOutput", "OUTPUT")

    def words(self) -> list[str]:
        """The options, and after `--` the arguments, so that no value can pass for an option."""
        options, arguments = [f"--output={self.output}"], []
        for field in self.algorithm.fields[:-1]:
            if field["name"] not in self.values:
                continue
            if field["kind"] == "boolean":
                options += self._switch(field)
            elif field["flag"]:
                given = [f"{field['flag']}={it}" for it in self._texts(field)]
                if given and any(it.startswith(f"{field['flag']}=") for it in options):
                    raise core.QgsProcessingException(f"Give {field['flag']} in one way only.")
                options += given
            else:
                arguments += self._texts(field)
        return [*options, "--", *arguments]

    def _get(self, kind: str, name: str) -> Any:
        return getattr(self.algorithm, f"parameterAs{kind}")(self.values, name, self.context)

    def _switch(self, field: dict[str, Any]) -> list[str]:
        name = field["name"]
        is_on = (
            self._get("Bool", name)
            if _is_tick_box(field)
            else (None, True, False)[self._get("Enum", name)]
        )
        return [] if is_on == field["default"] else [field["flag" if is_on else "negation"]]

    def _texts(self, field: dict[str, Any]) -> list[str]:
        name, kind, value = field["name"], field["kind"], self.values[field["name"]]
        if kind == "word":
            return [field["form"]] * self._get("Bool", name)
        if kind == "choice":
            chosen = self._get("Enum", name)
            return [_choices(field)[chosen - 1]] if chosen else []
        if kind in ("layer", "map"):
            paths = [self._file(it) for it in (value if isinstance(value, list) else [value])]
            return [str(self._whole(it) if kind == "map" else it) for it in paths]
        if kind in ("integer", "number") and not field["repeated"]:
            number = self._get("Double", name)
            return [] if number == field["default"] else [f"{number:.15g}"]
        text = "\n".join(value) if isinstance(value, list) else self._get("String", name)
        return [it for it in map(str.strip, text.splitlines()) if it and it != field["default"]]

    def _whole(self, path: Path) -> Path:
        """A file that a job wrote stands for its folder, unless it is meant as a plain raster."""
        record = path.parent / WRITTEN["record"]
        if path.name == WRITTEN["backdrop"]:
            raise core.QgsProcessingException(
                f"{path} is only a picture of a map; choose the build's own layer Mean."
            )
        if "SD" in self.values or path.name == WRITTEN["whole_by_itself"] or not record.exists():
            return path
        listed = json.loads(record.read_text(encoding="utf-8"))["files"]
        return path.parent if path.name in listed else path

    def _file(self, value: Any) -> Path:
        """A layer that is not just as its file has it is saved first."""
        if isinstance(value, core.QgsProperty):
            value = value.valueAsString(self.context.expressionContext())[0]
        if isinstance(value, str) and Path(value).is_absolute() and Path(value).exists():
            return Path(value)
        layer = value
        if not isinstance(value, core.QgsMapLayer):
            layer = core.QgsProcessingUtils.mapLayerFromString(str(value), self.context)
        if layer is None:
            return Path(str(value)).absolute()
        if _is_as_its_file(layer):
            return Path(layer.source())
        if not isinstance(layer, core.QgsVectorLayer):
            raise core.QgsProcessingException(
                f"isoscape reads a raster from its file, with the file's own CRS; export "
                f"{layer.name()!r} as a GeoTIFF, and give that."
            )
        return self._export(layer)

    def _export(self, layer: Any) -> Path:
        """A recipe names its tables, so those stay beside it."""
        lasts, writer = not self.algorithm.writes_folder, core.QgsVectorFileWriter
        folder = Path(self.output).parent if lasts else Path(core.QgsProcessingUtils.tempFolder())
        folder.mkdir(parents=True, exist_ok=True)
        options = writer.SaveVectorOptions()
        options.driverName, options.fileEncoding = "GPKG" if layer.isSpatial() else "CSV", "UTF-8"
        options.layerOptions = ["FID=isoscape_row"] * layer.isSpatial()
        path = next(
            it for it in _names(folder, layer.name(), options.driverName) if not it.exists()
        )
        error, message, *_ = writer.writeAsVectorFormatV3(
            layer, str(path), self.context.transformContext(), options
        )
        if error:
            raise core.QgsProcessingException(f"{path} could not be written: {message}")
        self.feedback.pushInfo(f"The layer {layer.name()!r} was saved for isoscape as {path}.")
        return path


def _is_as_its_file(layer: Any) -> bool:
    provider = layer.dataProvider()
    if layer.providerType() not in ("gdal", "ogr") or not Path(layer.source()).exists():
        return False
    if isinstance(layer, core.QgsVectorLayer):
        has_more = layer.fields().names() != provider.fields().names()
        if has_more or layer.subsetString() or layer.isModified():
            return False
    return not layer.isSpatial() or layer.crs() == provider.crs()


def _names(folder: Path, name: str, driver: str) -> Iterator[Path]:
    stem = re.sub(r"[^\w-]+", "_", name)[:60]
    for number in itertools.count(1):
        yield folder / f"{stem}{f'_{number}' if number > 1 else ''}.{driver.lower()}"
