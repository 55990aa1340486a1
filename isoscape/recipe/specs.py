"""The tables of a recipe, each with its keys and their rules."""

import difflib
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar

import pydantic
import pyproj
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PlainSerializer,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)

from isoscape.errors import IsoscapeError
from isoscape.isotopes import DEFAULT, Quantity, Stated, as_stored, mapped_quantity
from isoscape.recipe.entries import Entry, Kind, find_entry
from isoscape.runtime.files import is_address
from isoscape.runtime.storage.addresses import Address
from isoscape.runtime.storage.memory import InMemory, Input, is_data, named_layers

MOST_TREES = 20_000
MOST_FILL_KM = 1000
MOST_ZOOM = 14

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(pydantic.BaseModel)

_DATING_KEYS = {"catalogue", "dated", "age", "min_age", "max_age"}
_Spec = TypeVar("_Spec", bound="SourceSpec")

WINDOWS_PATHS = "write a Windows path with / or in 'single quotes'"


def _as_text(value: Any) -> Any:
    """TOML reads 2019 as a number, and a table holds it as text."""
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return str(value) if isinstance(value, int | float) else value


OneOrMore = Annotated[
    str | Annotated[tuple[str, ...], Field(min_length=1)], BeforeValidator(_as_text)
]


class TableKeys(pydantic.BaseModel, frozen=True):
    """Which sheets and rows of a table to read, and which columns name and place each row."""

    sheet: OneOrMore | None = None
    encoding: str | None = None
    where: dict[str, OneOrMore] | None = None
    id: str | None = None
    lon: str | None = None
    lat: str | None = None


def _existing(given: Any, context: ValidationInfo) -> Input:
    if isinstance(given, InMemory | Address):
        return given
    if hasattr(given, "geom_type") and hasattr(given, "to_frame"):
        given = given.to_frame("geometry")
    if is_data(given):
        return InMemory(given)
    if not isinstance(given, str | os.PathLike):
        raise ValueError(
            f"give a file, an address, a frame or a DataArray; got {type(given).__name__}"
        )
    if is_address(given):
        return Address(os.fspath(given))
    path = Path(given)
    if re.search(r"[\t\n\r\b\f]", str(path)):
        raise ValueError(f"holds a backslash that TOML read as an escape; {WINDOWS_PATHS}")
    resolved = ((context.context or {}).get("folder", Path()) / path.expanduser()).resolve()
    if not resolved.exists():
        raise ValueError(f"{resolved} does not exist; paths are relative to the recipe")
    return resolved


def _source(path: Any, context: ValidationInfo) -> Input:
    return Path(path) if (context.data or {}).get("catalogue") else _existing(path, context)


def _as_layers(covariates: Any) -> Any:
    """A Dataset stands for its variables, and an array or a file for a table with that alone."""
    if is_data(covariates):
        covariates = named_layers(covariates)
    if not isinstance(covariates, Mapping):
        return covariates
    return {name: _as_table(layer) for name, layer in covariates.items()}


def _as_table(value: Any) -> Any:
    is_table = isinstance(value, Mapping | pydantic.BaseModel) and not is_data(value)
    return value if is_table else {"path": value}


def _known_crs(text: str) -> str:
    try:
        pyproj.CRS(text)
    except pyproj.exceptions.CRSError:
        raise ValueError(f'{text!r} is not a known CRS; write a code such as "EPSG:4326"') from None
    return text


def _four(value: Any) -> Any:
    if isinstance(value, str) or (isinstance(value, list | tuple) and len(value) != 4):
        raise ValueError("give four numbers, as [west, south, east, north]")
    return value


def _listed(value: Any) -> Any:
    if isinstance(value, int | float):
        raise ValueError('give a name, or a list of them such as ["a", "b"]')
    return [value] if isinstance(value, str) else value


def _entry_table(value: Any) -> Any:
    return {"catalogue": value} if isinstance(value, str) else value


def _age_unit(value: Any) -> Any:
    return {"ma": "Ma", "ga": "Ga"}.get(text := str(value).lower(), text)


_AS_TEXT = PlainSerializer(str, when_used="json")
InputPath = Annotated[Any, AfterValidator(_existing), _AS_TEXT]
SourcePath = Annotated[Any, AfterValidator(_source), _AS_TEXT]
"""Each is a path, an `Address` or `InMemory`."""
CrsText = Annotated[str, AfterValidator(_known_crs)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]
FillKm = Annotated[float, Field(ge=0, le=MOST_FILL_KM)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
AgeUnit = Annotated[Literal["years", "ka", "Ma", "Ga"], BeforeValidator(_age_unit)]


class _Table(pydantic.BaseModel, frozen=True, hide_input_in_errors=True):
    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                nearest = difflib.get_close_matches(key.lower(), cls.model_fields, n=1, cutoff=0.5)
                known = f"the keys are {', '.join(cls.model_fields)}"
                hint = f"did you mean {nearest[0]!r}?" if nearest else known
                raise ValueError(f"unknown key {key!r}; {hint}")
        return values

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_truth_as_number(cls, value: Any, info: ValidationInfo) -> Any:
        items = value if isinstance(value, list | tuple) else [value]
        takes_truth = cls.model_fields[str(info.field_name)].annotation in (bool, bool | None)
        if not takes_truth and any(isinstance(it, bool) for it in items):
            raise ValueError("true and false are not numbers or names; give one of those")
        return value


class SourceSpec(_Table, frozen=True):
    """A table that names either a file or a catalogue entry, whose keys it can override.

    The path of an entry is only its file's name until `isoscape.fetch` has put it in the cache.
    """

    kind: ClassVar[Kind]

    catalogue: str | None = None
    credit: str | None = None
    restriction: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _take_entry(cls, values: Any) -> Any:
        values = _with_data_as_path(_as_table(values))
        if not isinstance(values, dict) or not isinstance(values.get("catalogue"), str):
            return values
        entry = find_entry(values["catalogue"], cls.kind)
        if values.get("path") not in (None, entry.file, Path(entry.file)):
            raise ValueError("give path or catalogue, not both")
        own = {key: value for key, value in entry.read.items() if key in cls.model_fields}
        named = {"catalogue": entry.name, "path": entry.file}
        terms = {"credit": entry.credit, "restriction": entry.restriction or None}
        if entry.kind == "samples":
            values = _with_known_faults(values, entry)
        if "name" in cls.model_fields:
            own["name"] = entry.name
        return own | terms | values | named


def _with_data_as_path(values: Any) -> Any:
    if not isinstance(values, dict) or "data" not in values:
        return values
    if values.keys() & {"path", "catalogue"}:
        raise ValueError("give only one of data, path and catalogue")
    return {"path" if key == "data" else key: value for key, value in values.items()}


def _with_known_faults(values: dict[str, Any], entry: Entry) -> dict[str, Any]:
    """An entry's wrong rows stay out beside the user's own. They are numbered in its own sheet."""
    same_sheet = values.get("sheet") in (None, entry.read.get("sheet"))
    known, given = entry.read.get("exclude", {}) if same_sheet else {}, values.get("exclude", {})
    return values | {"exclude": known | given if isinstance(given, dict) else given}


class RegionSpec(_Table, frozen=True):
    """`[region]`: where to map, and on which grid."""

    bounds: Annotated[tuple[Finite, Finite, Finite, Finite], BeforeValidator(_four)]
    resolution: Annotated[Finite, Field(gt=0)] = 1000
    crs: CrsText = "ESRI:54012"
    mask: InputPath | None = None
    mask_catalogue: (
        Annotated[str, AfterValidator(lambda it: find_entry(it, "mask").name)] | None
    ) = None
    fill_km: FillKm | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _keep_in_one_piece(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        """The default projection would put a region across 180° at both ends of the world."""
        region = validate(values)
        west, _, east, _ = region.bounds
        if west < east or "crs" in region.model_fields_set:
            return region
        middle = round((west + east) / 2 + 360) % 360 - 180
        return validate(values | {"crs": f"+proj=eck4 +lon_0={middle} +datum=WGS84"})

    @model_validator(mode="after")
    def _check_mask(self) -> Self:
        if self.mask and self.mask_catalogue:
            raise ValueError("give mask or mask_catalogue, not both")
        return self

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        west, south, east, north = self.bounds
        if not (-90 <= south < north <= 90 and max(abs(west), abs(east)) <= 180 and west != east):
            raise ValueError(
                f"bounds {list(self.bounds)} must be west, south, east, north in degrees, "
                "within -180..180 and -90..90, with south below north"
            )
        return self


class SamplesSpec(SourceSpec, TableKeys, frozen=True):
    """`[samples]`: the table of measured ratios.

    Parameters
    ----------
    catalogue
        An entry of the catalogue, in place of `path`.
    credit
        The source, for the report.
    restriction
        What its licence forbids.
    path
        The table.
    sheet
        A workbook's sheet, a list of them or "all"; or a file's layer.
    encoding
        For text that is not Unicode, such as "cp1250".
    where
        The only rows to keep: a value, or a list of them, by column.
    id
        The column that names each sample.
    lon
        The column of longitudes or eastings.
    lat
        The column of latitudes or northings.
    ratio
        The column of the measured values.
    substrate
        The column that says what was sampled.
    survey
        The column that tells studies apart.
    crs
        The coordinates' CRS, if they are not WGS84 degrees.
    substrates
        The only substrates to keep.
    exclude
        Row numbers to leave out, by reason.
    name
        What the results call the table; by default its file's name.
    citations
        The publication of each survey, by the survey's label.
    """

    kind = "samples"

    path: SourcePath
    ratio: str | None = None
    substrate: str | None = None
    survey: str | None = None
    crs: CrsText | None = None
    substrates: Names | None = None
    exclude: dict[str, tuple[int, ...]] = {}
    name: Annotated[str, Field(min_length=1)] | None = None
    citations: dict[str, str] | None = None


def _one_or_several(value: Any) -> str:
    return "[]" if isinstance(value, list | tuple) else ""


SampleTables = Annotated[
    Annotated[SamplesSpec, Tag("")]
    | Annotated[tuple[SamplesSpec, ...], Field(min_length=1), Tag("[]")],
    Discriminator(_one_or_several),
]


class MapSpec(SourceSpec, frozen=True):
    """`[geology.dated]`, and what `[geology]` shares with it: polygons and their columns."""

    kind = "geology"

    path: SourcePath
    layer: str | None = None
    crs: CrsText | None = None
    zoom: Annotated[int, Field(ge=0, le=MOST_ZOOM)] | None = None
    lithology: Names = ()
    mixed: Names | None = None
    min_age: str | None = None
    max_age: str | None = None
    age: str | None = None
    age_unit: AgeUnit | None = None
    legend: InputPath | None = None
    name: Annotated[str, Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _check_map(self) -> Self:
        dated = self.min_age or self.age or getattr(self, "dated", None)
        if (self.min_age is None) != (self.max_age is None) or not dated:
            other = ', or dated = "macrostrat"' if "dated" in type(self).model_fields else ""
            raise ValueError(f"give the columns min_age and max_age (Ma), or age (names){other}")
        if others := [name for name in self.mixed or () if name not in self.lithology]:
            raise ValueError(
                f"mixed names {others[0]!r}, which lithology does not list in that spelling"
            )
        tiled = self.catalogue and find_entry(self.catalogue, self.kind).access == "tiles"
        if self.zoom is not None and not tiled:
            raise ValueError('zoom applies only to catalogue = "macrostrat"')
        return self

    @property
    def columns(self) -> list[str]:
        """The columns that are read."""
        return [*self.lithology, *self.age_columns]

    @property
    def age_columns(self) -> list[str]:
        """Those that say how old a unit is."""
        return [*dict.fromkeys(filter(None, (self.min_age, self.max_age, self.age)))]

    @property
    def label(self) -> str:
        """What the results call the map."""
        return self.name or self.path.name


class GeologySpec(MapSpec, frozen=True):
    """`[geology]`: polygons with a lithology, and an age of their own or from a dated map."""

    lithology: Names
    dated: Annotated[MapSpec, BeforeValidator(_entry_table)] | None = None
    parameters: InputPath | None = None
    fill_km: FillKm | None = None


class DatedSpec(GeologySpec, frozen=True):
    """The file that joins a map and the one that dates it.

    Its column `age_text` has what the first map itself says of each age, and `age_from` says
    which map's it is.
    """

    @property
    def columns(self) -> list[str]:
        return [*super().columns, "age_text", "age_from"]


def _dated_by_the_next(maps: Any) -> Any:
    """In a list, a map that has no ages takes those of the map after it."""
    tables = list(maps)
    for at in reversed(range(len(tables) - 1)):
        own, below = map(_with_data_as_path, tables[at : at + 2])
        if isinstance(own, dict) and isinstance(below, dict) and not _DATING_KEYS & own.keys():
            name = below.get("catalogue")
            entry = find_entry(name, "geology").read if isinstance(name, str) else {}
            itself = {key: below[key] for key in below.keys() & MapSpec.model_fields}
            tables[at] = own | {"dated": (entry | below).get("dated", itself)}
    return tables


def _named_apart(maps: tuple[GeologySpec, ...]) -> tuple[GeologySpec, ...]:
    labels = [spec.label for spec in maps]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise ValueError(f"two maps are called {twice[0]!r}; give one another name, for the legend")
    return maps


GeologicalMaps = Annotated[
    Annotated[GeologySpec, Tag("")]
    | Annotated[
        tuple[GeologySpec, ...],
        Field(min_length=1),
        BeforeValidator(_dated_by_the_next),
        AfterValidator(_named_apart),
        Tag("[]"),
    ],
    Discriminator(_one_or_several),
]


class CovariateSpec(SourceSpec, frozen=True):
    """`[covariates.NAME]`: a raster, a column of a polygon layer, or one derived from others."""

    kind = "covariate"

    path: SourcePath | None = None
    ratio: tuple[str, str] | None = None
    mean_of: str | None = None
    radius_km: Annotated[float, Field(gt=0, le=200)] | None = None
    column: str | None = None
    layer: str | None = None
    variable: str | None = None
    band: Annotated[int, Field(ge=1)] | None = None
    crs: CrsText | None = None
    nodata: float | Annotated[tuple[float, ...], Field(min_length=1)] | None = None
    scale: Finite | None = None
    offset: Finite | None = None
    transform: Literal["log"] | None = None
    categorical: bool | None = None
    fill_km: FillKm | None = None

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if sum(kind is not None for kind in (self.path, self.ratio, self.mean_of)) != 1:
            raise ValueError("give exactly one of path, catalogue, ratio and mean_of")
        if (self.mean_of is None) != (self.radius_km is None):
            raise ValueError("mean_of and radius_km go together")
        if self.categorical and (self.transform or self.path is None):
            raise ValueError("a categorical layer needs a path and takes no transform")
        if self.scale == 0:
            raise ValueError("a scale of 0 makes every cell alike; give another, or leave it out")
        if self.column and (self.variable or self.band or self.catalogue):
            raise ValueError("column is for polygons; catalogue, variable and band are for rasters")
        if self.layer and not self.column:
            raise ValueError("layer is for polygons; give the column that holds their values too")
        of_files = self.model_fields_set & {
            "column",
            "variable",
            "band",
            "crs",
            "nodata",
            "fill_km",
        }
        if self.path is None and of_files:
            raise ValueError(f"{min(of_files)} applies only to a layer that is read from a file")
        return self

    @property
    def is_raster(self) -> bool:
        """Whether it is read from a raster's file."""
        return self.path is not None and self.column is None

    @property
    def inputs(self) -> tuple[str, ...]:
        """The layers that this one is derived from."""
        return (self.mean_of,) if self.mean_of else self.ratio or ()


class ModelSpec(_Table, frozen=True):
    """`[model]`: the forest and its validation.

    Parameters
    ----------
    trees
        The number of trees.
    seed
        The same seed gives the same result.
    covariate_share
        The share of the covariates that each split may choose from.
    smallest_leaf
        The fewest sites in a leaf.
    select
        "none" or "vsurf".
    folds
        "knndm" or "blocks".
    intervals
        "other-survey", or "same-survey" for new samples of the map's own survey and substrate.
    derived
        Whether a build adds the position and 25 km means to the covariates.
    """

    trees: Annotated[int, Field(ge=1, le=MOST_TREES)] = 500
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    covariate_share: Annotated[float, Field(gt=0, le=1)] | None = None
    smallest_leaf: Annotated[int, Field(ge=1)] | None = None
    select: Literal["none", "vsurf"] = "none"
    folds: Literal["knndm", "blocks"] = "knndm"
    intervals: Literal["other-survey", "same-survey"] = "other-survey"
    derived: bool = True


def first_fault(error: pydantic.ValidationError, where: str) -> IsoscapeError:
    """The message for the first key of a recipe that breaks a rule."""
    first = error.errors()[0]
    key = ".".join(filter(None, map(str, first["loc"])))
    key = re.sub(r"\.\[\]\.(\d+)", lambda it: f"[{int(it[1]) + 1}]", key).removesuffix(".[]")
    rule = first["msg"].removeprefix("Value error, ").replace("Field required", "is missing")
    return IsoscapeError(": ".join(filter(None, (where, key, rule))))


class _WithOurErrors(ModelMetaclass):
    """An `__init__` of our own would make pydantic lose the folder that paths are relative to."""

    def __call__(cls, **tables: Any) -> Any:
        try:
            return super().__call__(**tables)
        except pydantic.ValidationError as error:
            raise first_fault(error, "the recipe") from None


class Recipe(_Table, frozen=True, metaclass=_WithOurErrors):
    """Everything that a build needs: the tables of a recipe's file, each as a dict.

    A frame or an array may stand for a table, or within it as ``data`` in place of ``path``.

    Parameters
    ----------
    isotope
        What is mapped.
    region
        The bounds and the grid. Its ``mask`` may be a GeoDataFrame.
    samples
        A DataFrame, a GeoDataFrame or a table of keys; or a list of these.
    background
        The same for other people's samples.
    geology
        A table of keys, whose ``data`` may be a GeoDataFrame; or a list of these.
    covariates
        A Dataset or, by name, DataArrays and tables of keys. Lazy ones stay lazy.
    model
        The forest and its validation.

    Examples
    --------
    >>> import pandas as pd
    >>> recipe = isoscape.Recipe(
    ...     region={"bounds": [-1, -32, 0, -31]},
    ...     samples=pd.read_csv("demo/inputs/samples.csv"),
    ...     covariates={"mean": isoscape.open_maps("demo")["mean"]},
    ... )
    >>> recipe.samples.path
    a DataFrame
    """

    isotope: Annotated[Stated, BeforeValidator(as_stored)] = DEFAULT.name
    region: RegionSpec
    samples: SampleTables | None = None
    background: SampleTables | None = None
    geology: GeologicalMaps | None = None
    covariates: Annotated[dict[str, CovariateSpec], BeforeValidator(_as_layers)] = {}
    model: ModelSpec = ModelSpec()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if not self.covariates and not self.geology:
            raise ValueError("no layer to map with; add [geology] or a [covariates.NAME]")
        for name in self.covariates:
            # Names become file names and column headings.
            if not re.fullmatch(r"\w[\w.-]{0,99}", name):
                raise ValueError(f"covariate {name!r}: use letters, digits, '_', '.' and '-' only")
        if len({name.casefold() for name in self.covariates}) < len(self.covariates):
            raise ValueError("two covariates' names differ only in letter case; rename one")
        for key, entry in ((key, it.catalogue) for key, it in self.sample_tables.items()):
            if entry and (held := find_entry(entry).units) != self.quantity.label:
                raise ValueError(f"{key}: {entry} holds {held}, and not {self.quantity.label}")
        return self

    @property
    def quantity(self) -> Quantity:
        """What is mapped."""
        return mapped_quantity(self.isotope)

    @property
    def own_tables(self) -> dict[str, SamplesSpec]:
        """The tables of `[samples]` by key: "samples", or "samples[1]" and so on."""
        return _by_key("samples", self.samples)

    @property
    def background_tables(self) -> dict[str, SamplesSpec]:
        """The same for `[background]`."""
        return _by_key("background", self.background)

    @property
    def sample_tables(self) -> dict[str, SamplesSpec]:
        """The user's own tables, then those of the background."""
        return self.own_tables | self.background_tables

    @property
    def geological_maps(self) -> dict[str, GeologySpec]:
        """The tables of `[geology]` by key, the finest map first."""
        return _by_key("geology", self.geology)

    @property
    def maps_read(self) -> dict[str, MapSpec]:
        """Those, and the maps that date them."""
        maps = self.geological_maps
        return {**maps, **{f"{key}.dated": it.dated for key, it in maps.items() if it.dated}}

    @property
    def geology_fill_km(self) -> float | None:
        """The widest `fill_km` that a geological map states."""
        stated = (it.fill_km for it in self.geological_maps.values() if it.fill_km is not None)
        return max(stated, default=None)

    @property
    def restrictions(self) -> list[str]:
        """For each limit that a licence sets, a sentence that names the layers under it."""
        layers: dict[str, list[str]] = {}
        for name, spec in self.sources:
            if spec.restriction:
                layers.setdefault(spec.restriction, []).append(name)
        return [f"Licence of {', '.join(names)}: {limit}." for limit, names in layers.items()]

    @property
    def is_local(self) -> bool:
        """Whether it can be built as it is, with nothing to fetch and no maps to combine."""
        named = self.region.mask_catalogue or any(spec.catalogue for _, spec in self.sources)
        return not named and not any(spec.dated for spec in self.geological_maps.values())

    @property
    def sources(self) -> list[tuple[str, SourceSpec]]:
        """Every table of samples, geological map and covariate, each with its key or name."""
        return [*self.sample_tables.items(), *self.maps_read.items(), *self.covariates.items()]


def _by_key(section: str, tables: _Spec | tuple[_Spec, ...] | None) -> dict[str, _Spec]:
    if isinstance(tables, tuple | list):
        return {f"{section}[{number}]": spec for number, spec in enumerate(tables, start=1)}
    return {section: tables} if tables else {}
