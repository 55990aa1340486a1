"""The maps that an assignment is given: builds, rasters of a mean and an SD, and Datasets."""

import math
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import pandas as pd

from isoscape.assignment.landscape.bands import (
    Band,
    QuantileBands,
    mean_and_sd,
    mean_beside_sd,
    only_band,
)
from isoscape.assignment.measurements.specimens import Specimen, quantity_called
from isoscape.assignment.measurements.tissues import CONVERSIONS, Tissue
from isoscape.builds.river import StoredRiver, is_river, open_river
from isoscape.builds.stored import MARK, StoredBuild, build_behind, is_build, open_build
from isoscape.catalogue.maps import fetch_map, published
from isoscape.errors import IsoscapeError, IsoscapeWarning
from isoscape.formats.layout import DISTRIBUTION
from isoscape.formats.manifest import listed
from isoscape.isotopes import DEFAULT, QUANTITIES, Quantity, mapped_quantity
from isoscape.rasters.source import RasterData
from isoscape.recipe.entries import Entry
from isoscape.runtime.digests import checksum
from isoscape.runtime.files import PathLike
from isoscape.runtime.progress import Progress, silent
from isoscape.runtime.storage.addresses import Address, Location, location
from isoscape.runtime.storage.memory import with_its_crs
from isoscape.samples.columns import ratio_of
from isoscape.sphere import arc_km, unit_vectors
from isoscape.tables import parse_heading

if TYPE_CHECKING:
    import xarray as xr

RasterLike: TypeAlias = "PathLike | Address | xr.Dataset | xr.DataArray"

SAME_PLACE_KM, ROUNDED_PLACE_KM = 0.1, 2.0


@dataclass(frozen=True, eq=False)
class Isotope:
    """A map of one isotope. `name` heads its column in the table of specimens.

    `mean` is a build folder, a raster of two bands (mean and SD), a Dataset with `mean` and `sd`,
    a raster of the mean alone, with `sd` beside it, or the name of a published map in the
    catalogue, such as "rain-d18o".

    Parameters
    ----------
    mean
        The map, in any of those forms.
    sd
        The SD beside a mean: a raster, or one number for all cells.
    name
        The heading of the specimens' column.
    tissue
        How the map translates into the measured tissue: a `Tissue`, a name from `tissues`, or
        "as-mapped" if the map is on the tissue's scale. Oxygen and hydrogen must have one.
    """

    mean: RasterLike
    sd: "RasterLike | float | None" = None
    name: str = DEFAULT.name
    tissue: Tissue | str | None = None


@dataclass(frozen=True, eq=False)
class IsotopeMap:
    """An `Isotope` once it is opened. Nothing after this asks in what form it was given."""

    name: str
    quantity: Quantity
    tissue: Tissue | str | None
    mean: "RasterData | None" = None
    sd: "RasterData | float | None" = None
    """Both are None where they are a build's own."""
    applicability: "RasterData | None" = None
    build: StoredBuild | None = None
    sites: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The real samples behind it, if it is a build."""
    metrics: dict[str, Any] = field(default_factory=dict)
    has_left_build: bool = False
    """Whether it came from a build, but was changed."""
    river: StoredRiver | None = None
    entry: Entry | None = None
    """Its entry in the catalogue, if it is a published map."""

    @classmethod
    def open(cls, isotope: Isotope, assumed: Quantity, progress: Progress) -> Self:
        """It is of the `assumed` quantity unless its build or its name says otherwise."""
        mean: Any = isotope.mean
        sd = _spread(isotope.sd)
        if entry := published(mean):
            named = cls(isotope.name, mapped_quantity(entry.isotope), isotope.tissue, entry=entry)
            named.check_is_of(quantity_called(isotope.name))
            mean, own_sd = fetch_map(entry, progress)
            return replace(named, mean=mean, sd=own_sd if sd is None else sd)
        about = isotope.name, quantity_called(isotope.name) or assumed, isotope.tissue
        if isinstance(mean, StoredBuild):
            return cls._of_build(isotope, mean, sd)
        if not hasattr(mean, "data_vars"):
            data = raster_data(mean)
            if isinstance(data, Location) and is_river(data):
                return cls._of_river(isotope, open_river(data))
            if isinstance(data, Location) and is_build(data):
                return cls._of_build(isotope, open_build(data), sd)
            return cls(*about, data, sd)
        if "mean" not in (mean := with_its_crs(mean)) or (sd is None and "sd" not in mean):
            names = ", ".join(map(str, mean.data_vars))
            raise IsoscapeError(f"The Dataset needs the variables mean and sd; it has {names}.")
        if build := build_behind(mean):
            return cls._of_build(isotope, build, sd)
        rasters = mean["mean"], mean["sd"] if sd is None else sd, mean.get("applicability")
        return cls(*about, *rasters, has_left_build=MARK in mean.attrs and sd is None)

    @classmethod
    def _of_build(
        cls, isotope: Isotope, build: StoredBuild, sd: "RasterData | float | None"
    ) -> Self:
        quantity = build.quantity
        sites = build.sites.reindex(
            columns=["lon", "lat", quantity.name, "n_samples", "survey", "credit", "background"]
        )
        veil = build.raster("applicability") if build.has("applicability") else None
        opened = cls(
            isotope.name, quantity, isotope.tissue, None, sd, veil, build, sites, build.metrics
        )
        opened.check_is_of(quantity_called(isotope.name))
        return opened

    @classmethod
    def _of_river(cls, isotope: Isotope, river: StoredRiver) -> Self:
        if isotope.sd is not None:
            raise IsoscapeError(f"{river.folder} is a river and has its own SD; give no other.")
        sites = river.sites[["lon", "lat", river.quantity.name]].assign(n_samples=1)
        sites = sites.assign(survey="", credit="")
        opened = cls(isotope.name, river.quantity, isotope.tissue, sites=sites, river=river)
        opened.check_is_of(quantity_called(isotope.name))
        return opened

    @property
    def stored(self) -> StoredBuild | StoredRiver | None:
        """The build or the river that it is, which knows what it maps."""
        return self.build or self.river

    @property
    def is_stated(self) -> bool:
        """Whether its quantity is recorded, and not taken from a name."""
        return bool(self.stored or self.entry)

    def check_is_of(self, measured: Quantity | None) -> None:
        """Stop if it is known to map another quantity than what was `measured`."""
        source = self.stored.folder if self.stored else self.entry and self.entry.name
        if source and measured and measured.ratio not in (None, ratio_of(self.quantity)):
            raise IsoscapeError(
                f"{source} maps {self.quantity.label}, and not "
                f"{measured.label}; give a map of {self.name}."
            )

    @property
    def is_whole(self) -> bool:
        """Whether it is a build with its own distribution."""
        return bool(self.build and self.sd is None and self.build.has(DISTRIBUTION))

    def whole(self, likelihood: str | None, *, quickly: bool) -> QuantileBands | None:
        """That distribution, for a further map, unless each cell is to be normal."""
        is_used = self.is_whole and likelihood != "normal"
        return QuantileBands(self.build, quickly=quickly) if self.build and is_used else None

    @property
    def paths(self) -> list[Location]:
        """The files and folders that it is read from."""
        given = self.stored and self.stored.folder, self.mean, self.sd
        return [it for it in given if isinstance(it, Location)]

    def bands(self, *, is_first: bool, quickly: bool) -> tuple[Band, Band]:
        """Its mean and its SD. `quickly`, a build's large files are judged by their size."""
        if self.river:
            raise IsoscapeError(f"{self.river.folder} is a river; give it as the first map.")
        for entry in () if quickly else filter(None, map(listed, self.paths)):
            entry.check()
        if self.build:
            own = self.build.raster("mean", quickly=quickly)
            if self.sd is not None:
                return mean_beside_sd(own, self.sd)
            spread = self.build.raster("sd", quickly=quickly)
            return only_band(own, "a mean", "amounts"), only_band(spread, "an SD")
        data: Any = self.mean
        further = None if is_first else self.name
        mean, sd = mean_and_sd(data, further) if self.sd is None else mean_beside_sd(data, self.sd)
        if len({parse_heading(mean.title).isotope, self.quantity.ratio} - {None}) > 1:
            raise IsoscapeError(
                f"{mean.where} holds {mean.title!r}; give a map of {self.quantity.label}."
            )
        return mean, sd

    def warn_if_changed(self) -> None:
        """Say that it can no longer have its build's distribution."""
        if self.has_left_build:
            warnings.warn(
                "This Dataset was cut, changed or saved since open_maps gave it, or its build has "
                "changed. Each cell is therefore taken as normal, which is less true than the "
                "build's own distribution. Give the build or, to do without this warning, the "
                "mean and the SD as two arrays.",
                IsoscapeWarning,
                stacklevel=1,
            )

    def identity(self, *, hashed: bool = True) -> str:
        """What tells it from any other map, for a methods paragraph."""
        if self.build:
            return "a build" + f" with the identifier {self.build.identifier}" * bool(
                self.build.identifier
            )
        if self.river:
            return f"a river of {len(self.river.table):,} reaches"
        spread = f", given an SD of {self.sd:g}" if isinstance(self.sd, float) else ""
        if not isinstance(path := self.mean, Location):
            return f"an array given in Python{spread}"
        source = f" of {self.entry.citation}" if self.entry else ""
        is_summed = hashed and isinstance(path, Path) and path.is_file()
        digest = f" (SHA-256 {checksum(path)[:12]})" if is_summed else ""
        return path.name + digest + source + spread

    def credits(self, *tables: str) -> list[str]:
        """The works that these parts of its build's recipe credit."""
        return self.build.credits(*tables) if self.build else []

    def trained_on(self, specimen: Specimen) -> bool:
        """Whether a site has this very value, or lies at this place and pools several samples."""
        if not specimen.site or self.sites.empty:
            return False
        lon, lat = specimen.site
        near = self.sites[(self.sites["lat"] - lat).abs() < ROUNDED_PLACE_KM / 100]
        steps = unit_vectors(near) - unit_vectors(pd.DataFrame({"lon": [lon], "lat": [lat]}))
        km = arc_km(np.linalg.norm(steps, axis=1))
        gaps = (near[self.quantity.name] - specimen.values.get(self.name, np.nan)).abs()
        same = (gaps <= 0.51 * self.quantity.last_digit) & (km <= ROUNDED_PLACE_KM)
        return bool((same | ((near["n_samples"] > 1) & (km <= SAME_PLACE_KM))).any())


def open_isotopes(
    isoscape: "RasterLike | Isotope",
    sd: "RasterLike | float | None",
    further: Iterable[Isotope] = (),
    *,
    calibrated: bool = False,
    progress: Progress = silent,
) -> list[IsotopeMap]:
    """A job's maps. The first is of the default quantity unless it is named, or needs a tissue."""
    if not isinstance(further, Iterable) or not all(isinstance(it, Isotope) for it in further):
        raise IsoscapeError('isotopes takes a list, as in [Isotope("sulphur.tif", 2, "d34S")].')
    if not isinstance(first := isoscape, Isotope):
        first = Isotope(first, sd)
    elif sd is not None:
        raise IsoscapeError("Give the SD inside the Isotope, not beside it.")
    first = opened_and_named(first)
    if first.name == DEFAULT.name and first.tissue in CONVERSIONS and not further:
        first = replace(first, name=CONVERSIONS[str(first.tissue)].isotope)
    names = [it.name for it in (first, *further)]
    if len({name.casefold() for name in names}) < len(names):
        raise IsoscapeError(f"Each isotope needs a name of its own; got {', '.join(names)}.")
    has_tissue = first.tissue is not None or (calibrated and not names[1:])
    return [
        IsotopeMap.open(
            it, DEFAULT if it is first and not has_tissue else Quantity.other(it.name), progress
        )
        for it in (first, *further)
    ]


def opened_and_named(isotope: Isotope) -> Isotope:
    """Named by its build or its published map, unless it has a name. The build is then open."""
    mean: Any = isotope.mean
    if isotope.name != DEFAULT.name:
        return isotope
    if entry := published(mean):
        return replace(isotope, name=str(entry.isotope))
    build = mean if isinstance(mean, StoredBuild) else None
    if hasattr(mean, "data_vars"):
        build = build_behind(mean)
    elif not build and isinstance(mean, str | os.PathLike | Address):
        # One of a build's own rasters is of the same isotope.
        is_part = isinstance(path := location(mean), Path) and listed(path)
        if not is_river(folder := path.parent if is_part else path) and is_build(folder):
            build = open_build(folder)
            mean = mean if is_part else build
    quantity = build.quantity if build else DEFAULT
    name = quantity.name if quantity in QUANTITIES else quantity.label
    return replace(isotope, mean=mean, name=name)


def _spread(given: Any) -> "RasterData | float | None":
    if not isinstance(given, Real):
        return None if given is None else raster_data(given)
    if not 0 < float(given) < math.inf:
        raise IsoscapeError(f"A map's SD must be above 0, not {given}.")
    return float(given)


def raster_data(source: RasterLike) -> RasterData:
    """A path or a DataArray. A Dataset of one variable stands for that."""
    given: Any = source
    if hasattr(given, "data_vars"):
        if len(names := [*(given := with_its_crs(given)).data_vars]) != 1:
            raise IsoscapeError(f"Give one variable of the Dataset; it has {', '.join(names)}.")
        return given[names[0]]
    if not (hasattr(given, "dims") or isinstance(given, str | os.PathLike | Address)):
        raise IsoscapeError(
            f"A raster is a file or a DataArray with a CRS, not {type(given).__name__}."
        )
    return given if hasattr(given, "dims") else location(given)


def map_paths(maps: Iterable[IsotopeMap]) -> list[Location]:
    """All the files and folders of some maps."""
    return [path for it in maps for path in it.paths]
