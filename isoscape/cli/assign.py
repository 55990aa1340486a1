"""`isoscape assign`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from isoscape.cli.console import Figures, Output, Overwrite, Workers, progress_bars
from isoscape.cli.options import numbers, with_groups
from isoscape.cli.table_options import SpecimenOptions
from isoscape.errors import IsoscapeError

if TYPE_CHECKING:
    from isoscape.assignment.rasters import Isotope
    from isoscape.assignment.specimens import Specimens

_MAPS, _TABLE, _ASKED = "Maps and assumptions", "The table", "Questions"


class Shape(StrEnum):
    forest = "forest"
    normal = "normal"


def _option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


@with_groups
def assign(
    isoscape: Annotated[
        Path, typer.Argument(help="A build folder, a mean raster, or two bands: mean and SD.")
    ],
    specimens: Annotated[
        Path, typer.Argument(help="A table with id and sr87_sr86; optionally sd, lon and lat.")
    ],
    output: Output,
    table: SpecimenOptions,
    figures: Figures = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Map only these specimens or groups.")
    ] = None,
    sd: Annotated[Path | None, _option(_MAPS, "The SD raster beside a mean raster.")] = None,
    likelihood: Annotated[
        Shape | None, _option(_MAPS, "Each cell's distribution.", show_default="forest for a build")
    ] = None,
    prior: Annotated[Path | None, _option(_MAPS, "A raster: how likely an origin is.")] = None,
    distance_prior: Annotated[
        float | None,
        _option(_MAPS, "Expect half of the origins this near the find site.", metavar="KM"),
    ] = None,
    mask: Annotated[Path | None, _option(_MAPS, "Polygons or a raster: where it may lie.")] = None,
    isotope: Annotated[
        list[str] | None,
        _option(_MAPS, "A further isotope, by its column's name.", metavar="NAME=MEAN[,SD]"),
    ] = None,
    tissue: Annotated[
        list[str] | None,
        _option(
            _MAPS,
            "From the map to the tissue: a name from `isoscape tissues`; A,B[,SD] for "
            "A + B x map; or as-mapped.",
            metavar="[NAME=]TISSUE",
        ),
    ] = None,
    calibrate: Annotated[
        list[str] | None,
        _option(_MAPS, "Fit the tissue to samples of known origin.", metavar="[NAME=]TABLE"),
    ] = None,
    correlation: Annotated[
        list[str] | None,
        _option(_MAPS, "Of two isotopes' errors; 'maps' as in assignR.", metavar="[NAME,NAME=]R"),
    ] = None,
    area_weights: Annotated[bool, _option(_MAPS, "Weight each cell by its true area.")] = True,
    column: Annotated[str, _option(_TABLE, "The column that ISOSCAPE maps.")] = "sr87_sr86",
    specimen_sd: Annotated[float, _option(_TABLE, "The SD of specimens that state none.")] = 0,
    site: Annotated[
        str | None, _option(_TABLE, "The find site of those that state none.", metavar="LON,LAT")
    ] = None,
    group: Annotated[
        str | None, _option(_TABLE, "The column that groups specimens for --joint and --union.")
    ] = None,
    probability: Annotated[float, _option(_ASKED, "The probability in the first region.")] = 0.9,
    area: Annotated[float, _option(_ASKED, "The share of the map in the second region.")] = 0.1,
    local_km: Annotated[float, _option(_ASKED, "How near the find site is local.")] = 10,
    polygons: Annotated[Path | None, _option(_ASKED, "Named places to give odds for.")] = None,
    polygon_name: Annotated[str | None, _option(_ASKED, "The column that names them.")] = None,
    joint: Annotated[bool, _option(_ASKED, "Map each group's one origin.", "--joint")] = False,
    independent: Annotated[
        bool, _option(_ASKED, "For --joint, multiply as assignR does.", "--independent")
    ] = False,
    union: Annotated[bool, _option(_ASKED, "Map where any comes from.", "--union")] = False,
    known_origin: Annotated[
        bool, _option(_ASKED, "Validate: lon and lat are true origins.", "--known-origin")
    ] = False,
    maps: Annotated[
        int | None,
        typer.Option(min=0, help="How many specimens get rasters.", show_default="2 GB of them"),
    ] = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Map where specimens come from."""
    from isoscape import assignment
    from isoscape.assignment.findings import findings
    from isoscape.tables import describe_columns

    if group and not (joint or union):
        raise IsoscapeError("--group is for --joint and --union; pass one of them too.")
    first, *others = _isotopes(column, isoscape, sd, isotope or [], tissue or [])
    place: Any = tuple(numbers("--site", "LON,LAT", site, 2)) if site else None
    read = assignment.read_specimens(
        specimens,
        [it.name for it in (first, *others)],
        group=group,
        site=place,
        sd=specimen_sd,
        **table.keywords(),
    )
    asked = assignment.Questions(
        probability, area, local_km, joint, union, known_origin, independent
    )
    with progress_bars() as progress:
        result = assignment.assign(
            first,
            read,
            output,
            isotopes=others,
            correlation=_correlation(correlation or []),
            prior=prior,
            mask=mask,
            polygons=polygons,
            polygon_name=polygon_name,
            likelihood=likelihood,
            area_weights=area_weights,
            distance_prior=distance_prior,
            questions=asked,
            calibrate=_known(calibrate or []),
            figures=figures,
            only=_chosen(only or [], read),
            maps=maps,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    print(*describe_columns(result.columns), *findings(result), sep="\n")
    print(f"See {output / 'report.html'}")


def _known(texts: list[str]) -> Any:
    if len(texts) == 1 and ("=" not in texts[0] or Path(texts[0]).exists()):
        return Path(texts[0])
    pairs = (_named("--calibrate", "one TABLE, or NAME=TABLE for each", text) for text in texts)
    return {name: Path(file).expanduser() for name, file in pairs} or None


def _chosen(texts: list[str], read: "Specimens") -> list[str]:
    """Commas part names, unless the whole is one."""
    known = {name for specimen in read.used for name in (specimen.id, specimen.group)}
    return [it.strip() for text in texts for it in ([text] if text in known else text.split(","))]


def _isotopes(
    column: str, mean: Path, sd: Path | None, further: list[str], calibrations: list[str]
) -> list["Isotope"]:
    from isoscape.assignment import Isotope, Tissue
    from isoscape.assignment.conversions import light_isotope

    maps = [(column, mean, sd)]
    for text in further:
        name, files = _named("--isotope", "NAME=FILE or NAME=MEAN,SD", text)
        first, _, second = (files, "", "") if Path(files).exists() else files.partition(",")
        maps.append((name, Path(first).expanduser(), Path(second).expanduser() if second else None))
    chosen: dict[str, Tissue | str] = {}
    names = [name for name, *_ in maps]
    for text in calibrations:
        if "=" not in text and len(light := [*filter(light_isotope, names)]) == 1:
            text = f"{light[0]}={text}"
        name, value = _named("--tissue", "NAME=TISSUE, as in d18o=enamel-phosphate", text)
        if name not in names:
            raise IsoscapeError(f"--tissue names {name!r}, but the maps are of {', '.join(names)}.")
        form = "a tissue's name, A,B or A,B,SD after the isotope's name"
        is_name = value[0].isalpha()
        chosen[name] = value.lower() if is_name else Tissue(*numbers("--tissue", form, value, 2, 3))
    return [Isotope(mean, sd, name, chosen.get(name)) for name, mean, sd in maps]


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
