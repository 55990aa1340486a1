"""The options that say how to read a table, shared by every command that reads one."""

from dataclasses import dataclass, fields
from typing import Annotated, Any

import typer

from isoscape.errors import IsoscapeError

PANEL = "The table"


def _option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=PANEL)


@dataclass(frozen=True)
class RowOptions:
    """Which rows of a file to read."""

    sheet: Annotated[
        list[str] | None, _option("A workbook's sheet. Repeat it for several, or say all.", "NAME")
    ] = None
    where: Annotated[
        list[str] | None, _option("Keep only these rows. It may be repeated.", "COLUMN=VALUE")
    ] = None
    encoding: Annotated[
        str | None, _option("For text that is not Unicode, such as cp1250.", "NAME")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as the keywords of a reader or the keys of a recipe."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.sheet and len(self.sheet) == 1:
            given["sheet"] = self.sheet[0]
        given["where"] = _conditions(self.where or [])
        return {name: value for name, value in given.items() if value}


@dataclass(frozen=True)
class PlaceOptions(RowOptions):
    """How to read a table of places."""

    id: Annotated[str | None, _option("The column that names each row.", "COLUMN")] = None
    lon: Annotated[str | None, _option("The column of longitudes or eastings.", "COLUMN")] = None
    lat: Annotated[str | None, _option("The column of latitudes or northings.", "COLUMN")] = None
    crs: Annotated[str | None, _option("The coordinates' CRS, if not degrees.", "CODE")] = None


@dataclass(frozen=True)
class SpecimenOptions(PlaceOptions):
    """How to read a table of specimens."""

    error: Annotated[
        list[str] | None,
        _option("A column of errors, and its kind: sd, 2se, 2se%, 95ci or none.", "COLUMN=KIND"),
    ] = None

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as the keywords of `read_specimens`."""
        kinds = dict(_split("--error", "COLUMN=KIND", text) for text in self.error or [])
        return super().keywords() | ({"error": kinds} if kinds else {})


def _conditions(texts: list[str]) -> dict[str, str | list[str]]:
    values: dict[str, list[str]] = {}
    for text in texts:
        column, value = _split("--where", "COLUMN=VALUE", text)
        values.setdefault(column, []).append(value)
    return {column: found[0] if len(found) == 1 else found for column, found in values.items()}


def _split(flag: str, form: str, text: str) -> tuple[str, str]:
    name, equals, value = map(str.strip, text.partition("="))
    if not (name and equals):
        raise IsoscapeError(f"{flag} takes {form}, not {text!r}.")
    return name, value
