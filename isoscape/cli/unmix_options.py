"""The options that say how to read a sediment table, shared by the `unmix` commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from isoscape.cli.options import RowOptions
from isoscape.errors import IsoscapeError

if TYPE_CHECKING:
    from isoscape.unmix import Fingerprints

TablePath = Annotated[
    Path, typer.Argument(metavar="TABLE", help="Sources and targets: a CSV or Excel file.")
]
Group = Annotated[str | None, typer.Option(help="The column that names each row's source.")]
Target = Annotated[
    str | None, typer.Option(help="The label in that column that marks targets, or several: A,B.")
]
Sample = Annotated[str | None, typer.Option(help="The column of sample names.")]
Exclude = Annotated[
    str | None, typer.Option(metavar="COLUMN,...", help="Columns that are not to be tracers.")
]
SourcesBy = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The column of sites, if sources differ by site."),
]
Sources = Annotated[
    Path | None, typer.Option(help="MixSIAR's source file. TABLE then holds only the mixtures.")
]
Discrimination = Annotated[Path | None, typer.Option(help="MixSIAR's discrimination file.")]
Metadata = Annotated[Path | None, typer.Option(help="fingR's metadata file, joined to TABLE.")]
Ratios = Annotated[
    str | None,
    typer.Option(
        metavar="RATIO=ELEMENT,...",
        help="Isotope ratios and the concentrations that weight them, such as d13C=TOC. "
        "d13C=none mixes it as a plain tracer.",
    ),
]
Errors = Annotated[
    str | None,
    typer.Option(
        metavar="TRACER=SD,...",
        help="The targets' measurement errors, such as TOC=0.3,Al=2%, or 5% for all.",
    ),
]
Biplots = Annotated[
    str | None,
    typer.Option(metavar="A,B,...", help="Tracers to draw in pairs, with the targets' names."),
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]


@dataclass(frozen=True)
class TableOptions(RowOptions):
    """How to read the table."""

    group: Group = None
    target: Target = None
    sample: Sample = None
    exclude: Exclude = None
    sources: Sources = None
    sources_by: SourcesBy = None
    discrimination: Discrimination = None
    metadata: Metadata = None
    ratios: Ratios = None
    errors: Errors = None

    def read(self, table: Path) -> "Fingerprints":
        """The sources and targets, with any stated errors."""
        from isoscape.unmix import read_fingerprints

        keywords: dict[str, Any] = self.keywords() | {"ratios": parse_ratios(self.ratios)}
        errors = parse_pairs_or_word(keywords.pop("errors", None), "--errors")
        data = read_fingerprints(table, **keywords)
        return data if errors is None else data.with_errors(errors)


def parse_pairs(text: str | None, option: str) -> dict[str, str]:
    """Split "A=1,B=2"."""
    pairs = {}
    for item in text.split(",") if text else []:
        name, _, value = (part.strip() for part in item.rpartition("="))
        if not name or not value or name in pairs:
            raise IsoscapeError(f"{option} takes NAME=VALUE, each name once; {item!r} is not that.")
        pairs[name] = value
    return pairs


def parse_ratios(text: str | None) -> dict[str, str | None]:
    """Split "d13C=TOC,d15N=none"."""
    pairs = parse_pairs(text, "--ratios")
    return {name: None if value.casefold() == "none" else value for name, value in pairs.items()}


def parse_pairs_or_word(text: str | None, option: str) -> dict[str, str] | str | None:
    """Split "TOC=0.3,Al=2%", and leave a lone "5%" or "none" as it is."""
    return parse_pairs(text, option) if text and "=" in text else text


def parse_prior(text: str | None) -> dict[str, float]:
    """Split "Forest=4,Cropland=1"."""
    try:
        return {name: float(weight) for name, weight in parse_pairs(text, "--prior").items()}
    except ValueError:
        raise IsoscapeError(
            f"--prior takes SOURCE=NUMBER for each source, as in Forest=4,Bank=1; not {text!r}."
        ) from None
