"""`isoscape assign`, `local` and `tissues`."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated, Any

import typer

from isoscape.cli.console import Figures, Output, Overwrite, Workers, progress_bars
from isoscape.cli.options import PlaceOptions, conditions, numbers, split_pair, with_groups
from isoscape.errors import IsoscapeError

if TYPE_CHECKING:
    from isoscape.assignment.landscape.maps import Isotope

_MAPS, _TABLE, _ASKED, _LOCAL = "Maps and assumptions", "The table", "Questions", "Who is local"


class Shape(StrEnum):
    forest = "forest"
    normal = "normal"


def _option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


@dataclass(frozen=True)
class MapOptions:
    """The maps beside the first one, and how each translates into what was measured."""

    sd: Annotated[
        str | None,
        _option(_MAPS, "Beside a mean raster: that of its SD, or one SD.", metavar="FILE|NUMBER"),
    ] = None
    isotope: Annotated[
        list[str] | None,
        _option(
            _MAPS,
            "A further isotope: its column, and a build, a raster or a published map's name.",
            metavar="NAME=MEAN[,SD]",
        ),
    ] = None
    tissue: Annotated[
        list[str] | None,
        _option(
            _MAPS,
            "From the map to the tissue: a name from `isoscape tissues`; A,B[,SD] for "
            "A + B x map; or as-mapped.",
            metavar="[NAME=]TISSUE",
        ),
    ] = None
    calibrate: Annotated[
        list[str] | None,
        _option(_MAPS, "Fit the tissue to samples of known origin.", metavar="[NAME=]TABLE"),
    ] = None
    correlation: Annotated[
        list[str] | None,
        _option(_MAPS, "Of two isotopes' errors; 'maps' as in assignR.", metavar="[NAME,NAME=]R"),
    ] = None
    column: Annotated[
        str | None, _option(_TABLE, "The column of the first isotope, if its heading is unusual.")
    ] = None

    def keywords(self, isoscape: Path) -> dict[str, Any]:
        """As `assign` and `local` take them."""
        first, *others = _isotopes(
            self.column, isoscape, self.sd, self.isotope or [], self.tissue or []
        )
        return {
            "isoscape": first,
            "isotopes": others,
            "correlation": _correlation(self.correlation or []),
            "calibrate": _known(self.calibrate or []),
        }

    def without_a_map(self) -> dict[str, Any]:
        """As `local` takes them, which refuses all but the column."""
        given = {name: value for name, value in vars(self).items() if value}
        return {"isotopes": given.pop("isotope", ())} | given


@dataclass(frozen=True)
class OriginOptions:
    """What is assumed about origins."""

    likelihood: Annotated[
        Shape | None, _option(_MAPS, "Each cell's distribution.", show_default="forest for a build")
    ] = None
    prior: Annotated[Path | None, _option(_MAPS, "A raster: how likely an origin is.")] = None
    distance_prior: Annotated[
        float | None,
        _option(_MAPS, "Expect half of the origins this near the find site.", metavar="KM"),
    ] = None
    mask: Annotated[Path | None, _option(_MAPS, "Polygons or a raster: where it may lie.")] = None
    area_weights: Annotated[bool, _option(_MAPS, "Weight each cell by its true area.")] = True
    polygons: Annotated[Path | None, _option(_ASKED, "Named places to give odds for.")] = None
    polygon_name: Annotated[str | None, _option(_ASKED, "The column that names them.")] = None


@dataclass(frozen=True)
class LocalOptions:
    """The fields of `Comparisons`."""

    baseline: Annotated[
        str | None,
        _option(
            _LOCAL,
            "Your own plants, soils or animals; or each site's other specimens.",
            metavar="TABLE|cemetery",
        ),
    ] = None
    baseline_rows: Annotated[
        list[str] | None, _option(_LOCAL, "The rows that are the baseline.", metavar="COLUMN=A,B")
    ] = None
    baseline_sheet: Annotated[
        str | None, _option(_LOCAL, "The sheet of the baseline's workbook.", metavar="NAME")
    ] = None
    range: Annotated[
        list[str] | None,
        _option(_LOCAL, "A published range, as one more verdict.", metavar="[SITE=]LOW,HIGH"),
    ] = None
    material: Annotated[
        str | None,
        _option(
            _LOCAL,
            "What the specimens are; animal, or human, narrows the map's range.",
            metavar="animal|plant|soil|water",
        ),
    ] = None
    individual: Annotated[
        str | None,
        _option(_LOCAL, "The column that names each person or animal.", metavar="COLUMN"),
    ] = None
    order: Annotated[
        list[str] | None,
        _option(_LOCAL, "The column that orders an individual's samples.", metavar="COLUMN"),
    ] = None
    by: Annotated[
        list[str] | None,
        _option(_LOCAL, "Count newcomers by sex, phase or any column.", metavar="COLUMN"),
    ] = None
    site_column: Annotated[
        str | None, _option(_LOCAL, "The column that names the sites, or none.", metavar="COLUMN")
    ] = None
    weaning: Annotated[
        float | None,
        _option(
            _MAPS,
            "Take this off the enamel oxygen of first molars and milk teeth.",
            metavar="PERMIL",
        ),
    ] = None
    calibrate_rows: Annotated[
        list[str] | None,
        _option(_MAPS, "The rows of known origin to fit the tissue to.", metavar="COLUMN=A,B"),
    ] = None

    def keywords(self) -> dict[str, Any]:
        """As `assign` and `local` take them."""
        return vars(self) | {
            "baseline_rows": conditions("--baseline-rows", self.baseline_rows or []),
            "calibrate_rows": conditions("--calibrate-rows", self.calibrate_rows or []),
            "range": _ranges(self.range or []),
        }


@dataclass(frozen=True)
class SpecimenTable(PlaceOptions):
    """How to read a table of specimens."""

    error: Annotated[
        list[str] | None,
        _option(
            _TABLE,
            "A column of errors, and its kind: sd, 2se, 2se%, 95ci or none.",
            metavar="COLUMN=KIND",
        ),
    ] = None
    specimen_sd: Annotated[float, _option(_TABLE, "The SD of specimens that state none.")] = 0
    site: Annotated[
        str | None, _option(_TABLE, "The find site of those that state none.", metavar="LON,LAT")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as `assign` takes them."""
        given = super().keywords()
        if self.error:
            given["error"] = dict(split_pair("--error", "COLUMN=KIND", it) for it in self.error)
        if self.site:
            given["site"] = tuple(numbers("--site", "LON,LAT", self.site, 2))
        return given


@dataclass(frozen=True)
class QuestionOptions:
    """The fields of `Questions`."""

    probability: Annotated[float, _option(_ASKED, "The probability in the first region.")] = 0.9
    area: Annotated[float, _option(_ASKED, "The share of the map in the second region.")] = 0.1
    local_km: Annotated[float, _option(_ASKED, "How near the find site is local.")] = 10
    joint: Annotated[bool, _option(_ASKED, "Map each group's one origin.", "--joint")] = False
    independent: Annotated[
        bool, _option(_ASKED, "For --joint, multiply as assignR does.", "--independent")
    ] = False
    union: Annotated[bool, _option(_ASKED, "Map where any comes from.", "--union")] = False
    known_origin: Annotated[
        bool, _option(_ASKED, "Validate: lon and lat are true origins.", "--known-origin")
    ] = False


@with_groups
def assign(
    isoscape: Annotated[
        Path,
        typer.Argument(
            help="A build, a river, a published map, a mean raster, or two bands: mean and SD."
        ),
    ],
    specimens: Annotated[
        Path,
        typer.Argument(
            help="A table of names and measurements, and perhaps errors and find sites."
        ),
    ],
    output: Output,
    table: SpecimenTable,
    mapped: MapOptions,
    assumed: OriginOptions,
    compared: LocalOptions,
    asked: QuestionOptions,
    group: Annotated[
        str | None, _option(_TABLE, "The column that groups specimens for --joint and --union.")
    ] = None,
    figures: Figures = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Map only these specimens or groups.")
    ] = None,
    maps: Annotated[
        int | None,
        typer.Option(
            min=0, help="How many get rasters, newcomers first.", show_default="2 GB of them"
        ),
    ] = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Map where specimens come from."""
    from isoscape import assignment
    from isoscape.assignment.reporting.findings import findings
    from isoscape.tables import describe_columns

    if group and not (asked.joint or asked.union):
        raise IsoscapeError("--group is for --joint and --union; pass one of them too.")
    with progress_bars() as progress:
        result = assignment.assign(
            specimens=specimens,
            output=output,
            questions=assignment.Questions(**vars(asked)),
            figures=figures,
            only=only or (),
            maps=maps,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
            group=group,
            **vars(assumed),
            **mapped.keywords(isoscape),
            **compared.keywords(),
            **table.keywords(),
        )
    print(*describe_columns(result.columns), *findings(result), sep="\n")
    print(f"See {output / 'report.html'}")


def _known(texts: list[str]) -> Any:
    if len(texts) == 1 and ("=" not in texts[0] or Path(texts[0]).exists()):
        return Path(texts[0])
    pairs = (_named("--calibrate", "one TABLE, or NAME=TABLE for each", text) for text in texts)
    return {name: Path(file).expanduser() for name, file in pairs} or None


def _isotopes(
    column: str | None, mean: Path, sd: str | None, further: list[str], calibrations: list[str]
) -> list["Isotope"]:
    from isoscape.assignment import Isotope, Tissue
    from isoscape.assignment.landscape.maps import opened_and_named
    from isoscape.assignment.measurements.specimens import among
    from isoscape.assignment.measurements.tissues import CONVERSIONS, light_isotope

    maps = [Isotope(mean, _spread(sd), column or Isotope.name)]
    for text in further:
        name, files = _named("--isotope", "NAME=FILE or NAME=MEAN,SD", text)
        first, _, second = (files, "", "") if Path(files).exists() else files.partition(",")
        maps.append(Isotope(Path(first).expanduser(), _spread(second), name))
    maps[0] = opened_and_named(maps[0]) if calibrations else maps[0]
    names = [it.name for it in maps]
    is_named = bool(column) or names[:1] != [Isotope.name]
    for text in calibrations:
        if "=" not in text and len(light := [*filter(light_isotope, names)]) == 1:
            text = f"{light[0]}={text}"
        elif "=" not in text and not further and (is_named or text.lower() in CONVERSIONS):
            text = f"{names[0]}={text}"
        name, value = _named("--tissue", "NAME=TISSUE, as in d18o=enamel-phosphate", text)
        if not (is_named or further) and value.lower() in CONVERSIONS:
            names, maps = [name], [replace(maps[0], name=name)]
        if (name := among(name, names)) not in names:
            raise IsoscapeError(f"--tissue names {name!r}, but the maps are of {', '.join(names)}.")
        form = "a tissue's name, A,B or A,B,SD after the isotope's name"
        is_name, at = value[0].isalpha(), names.index(name)
        tissue = value.lower() if is_name else Tissue(*numbers("--tissue", form, value, 2, 3))
        maps[at] = replace(maps[at], tissue=tissue)
    return maps


def _spread(text: str | None) -> Path | float | None:
    """A number, unless a file has that name."""
    if not text:
        return None
    if not Path(text).exists():
        with suppress(ValueError):
            return float(text)
        if re.fullmatch(r"\d+,\d+", text):
            raise IsoscapeError(f"Write the SD {text} with a point: {text.replace(',', '.')}.")
    return Path(text).expanduser()


def _ranges(texts: list[str]) -> Any:
    form = "LOW,HIGH, or SITE=LOW,HIGH for each site"
    if len(texts) == 1 and "=" not in texts[0]:
        return tuple(numbers("--range", form, texts[0], 2))
    pairs = (_named("--range", form, text) for text in texts)
    return {site: tuple(numbers("--range", form, ends, 2)) for site, ends in pairs} or None


def _correlation(texts: list[str]) -> Any:
    if texts == ["maps"]:
        return "maps"
    if len(texts) == 1 and "=" not in texts[0]:
        return numbers("--correlation", "a number or 'maps'", texts[0], 1)[0]
    pairs = [_named("--correlation", "NAME,NAME=R", text) for text in texts]
    return {
        tuple(map(str.strip, names.split(","))): numbers("--correlation", "a number", value, 1)[0]
        for names, value in pairs
    }


def _named(option: str, form: str, text: str) -> tuple[str, str]:
    name, _, value = map(str.strip, text.partition("="))
    if not (name and value):
        raise IsoscapeError(f"{option} takes {form}, not {text!r}.")
    return name, value


@with_groups
def local(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="[MAP] TABLE",
            help="A build folder or a raster, which a baseline can stand in for; then a table of "
            "specimens, or of places alone.",
        ),
    ],
    output: Output,
    table: SpecimenTable,
    compared: LocalOptions,
    mapped: MapOptions,
    km: Annotated[str, typer.Option(help="The radii; 0 is the site's own cell.")] = "0,10,50",
    local_km: Annotated[
        float | None,
        _option(_LOCAL, "The radius for the verdicts.", show_default="10, or one --km"),
    ] = None,
    figures: Figures = None,
    overwrite: Overwrite = False,
) -> None:
    """Give local ranges, and say which specimens are not local."""
    from isoscape import assignment
    from isoscape.tables import describe_columns

    if len(files) > 2:
        raise IsoscapeError(
            f"local takes a map and a table, or a table alone; got {len(files)} files."
        )
    of_maps = mapped.keywords(files[0]) if files[1:] else mapped.without_a_map()
    with progress_bars() as progress:
        result = assignment.local(
            sites=files[-1],
            output=output,
            km=numbers("--km", "radii such as 0,10,50", km),
            local_km=local_km,
            figures=figures,
            overwrite=overwrite,
            progress=progress,
            **of_maps,
            **compared.keywords(),
            **table.keywords(),
        )
    print(*describe_columns(result.columns), *result.findings, sep="\n")
    print(f"See {output / 'report.html'}")


def tissues() -> None:
    """List the named conversions from water to tissues, for --tissue."""
    import isoscape

    for row in isoscape.tissues().itertuples():
        lines = [
            f"{row.isotope} of {row.material}, per mil {row.scale}",
            f"Equation: tissue = {row.intercept:.3f} + {row.slope:.4f} x water (VSMOW)",
            f"Water: {row.water}",
            f"Source: {row.citation}: {row.published}",
            f"Checked: {row.checked}",
            f"Scatter: SD {row.sd:g} among individuals, {row.shared_sd:g} for the line",
            row.scatter,
        ]
        wrapped = (fill(it, 96, initial_indent=" " * 2, subsequent_indent=" " * 4) for it in lines)
        print(row.name, *wrapped, "", sep="\n")
    print("as-mapped\n  The map is already on the tissue's scale")
