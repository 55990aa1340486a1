"""`isoscape river`."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from isoscape.cli.console import Figures, Output, Overwrite, Workers, progress_bars, quoted
from isoscape.cli.options import PANEL, PlaceOptions, numbers, with_groups
from isoscape.errors import IsoscapeError

_NETWORK = "The network"


class Turning(StrEnum):
    refuse = "refuse"
    turn = "turn"
    keep = "keep"


def _option(panel: str, text: str, metavar: str | None = None, usual: str | bool = False) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=usual)


@dataclass(frozen=True)
class NetworkOptions:
    """How to read a network."""

    weight: Annotated[
        list[str] | None,
        _option(
            _NETWORK, "What each reach adds. Repeat it to multiply.", "COLUMN", "area, or length"
        ),
    ] = None
    layer: Annotated[str | None, _option(_NETWORK, "The file's layer of lines.", "NAME")] = None
    gap: Annotated[
        float | None, _option(_NETWORK, "Join lines that end this near another.", "METRES", "100")
    ] = None
    wrong_way: Annotated[
        Turning | None, _option(_NETWORK, "For lines drawn against the flow.", None, "refuse")
    ] = None
    mouth: Annotated[
        str | None, _option(_NETWORK, "Turn plain lines towards this end.", "LON,LAT")
    ] = None
    min_area: Annotated[
        float | None, _option(_NETWORK, "In a grid, the least area that a stream drains.", "KM2")
    ] = None


@dataclass(frozen=True)
class WaterTable(PlaceOptions):
    """How to read a table of water samples."""

    ratio: Annotated[str | None, _option(PANEL, "The column of the ratio.", "COLUMN")] = None
    concentration: Annotated[
        str | None, _option(PANEL, "The column of concentrations, or none.", "COLUMN")
    ] = None
    reach: Annotated[
        str | None, _option(PANEL, "A column of reaches' ids, for doubtful samples.", "COLUMN")
    ] = None
    snap_km: Annotated[
        float | None, _option(PANEL, "Leave out samples farther from every line.", "KM", "10")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as `river` takes them."""
        return super().keywords() | ({"snap_km": 0} if self.snap_km == 0 else {})


@with_groups
def river(
    network: Annotated[
        Path,
        typer.Argument(
            metavar="NETWORK", help="A layer of lines, or a grid of flow directions; or demo."
        ),
    ],
    output: Output,
    lines: NetworkOptions,
    table: WaterTable,
    samples: Annotated[
        Path | None, typer.Argument(metavar="SAMPLES", help="A table of water samples.")
    ] = None,
    prior: Annotated[
        Path | None, typer.Option(metavar="BUILD", help="A build or a raster of the land's ratio.")
    ] = None,
    outlets: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Tributaries to give end members for.")
    ] = None,
    workers: Workers = None,
    figures: Figures = None,
    overwrite: Overwrite = False,
) -> None:
    """Map the ratio along a river, from its lines and water samples."""
    import isoscape
    from isoscape.rivers.report import findings
    from isoscape.rivers.simulation import OTOLITHS
    from isoscape.tables import describe_columns

    given = (
        vars(lines) | {"prior": prior, "outlets": outlets, "workers": workers} | table.keywords()
    )
    asked: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if lines.mouth:
        asked["mouth"] = tuple(numbers("--mouth", "LON,LAT", lines.mouth, 2))
    if samples is None and (str(network) != "demo" or asked):
        raise IsoscapeError(
            "Give the network and then the table of samples, or the word demo alone."
        )
    with progress_bars() as progress:
        asked |= {"figures": figures, "overwrite": overwrite, "progress": progress}
        if samples:
            result = isoscape.river(network, samples, output, **asked)
        else:
            result = isoscape.river_demo(output, **asked)
    print(*describe_columns(result.columns), *findings(result), sep="\n")
    print(f"See {output / 'report.html'}")
    if not samples:
        fish = quoted(output / "inputs" / OTOLITHS)
        print(f"The basin is simulated. Next: isoscape assign {quoted(output)} {fish} -o origins")
