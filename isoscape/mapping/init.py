"""`init`: a first recipe, drawn around a table of samples."""

import math
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isoscape.catalogue.recipes import find_recipe
from isoscape.degrees import Bounds, in_bounds, unbroken_longitudes, wrap_longitudes
from isoscape.errors import IsoscapeError, IsoscapeWarning, UnclearTableError, option
from isoscape.evaluation.site_checks import FEWEST_SITES
from isoscape.export.templating import render
from isoscape.grid import Grid
from isoscape.recipe import RegionSpec, SamplesSpec, validate
from isoscape.recipe.entries import entries
from isoscape.runtime.describing import describe
from isoscape.runtime.files import PathLike, write_text
from isoscape.samples import Samples, read_samples
from isoscape.samples.coordinates import likely_slips

_LAYERS_OF = "western-europe"
_MARGIN_SHARE = 0.05
_LEAST_MARGIN_DEGREES = 0.25
_FAR_DEGREES = 10
# Further than this from its central meridian, Eckert IV leans a region over badly.
_UPRIGHT_DEGREES = 30
_MOST_SUBSTRATES = 12


@dataclass(frozen=True, eq=False, repr=False)
class NewRecipe:
    """A new recipe's file, its bounds, and the samples within them."""

    path: Path
    bounds: Bounds
    samples: Samples

    def __repr__(self) -> str:
        return describe(self, str(self.path), f"bounds {list(self.bounds)}", repr(self.samples))


def init(
    samples: PathLike,
    output: PathLike = "recipe.toml",
    *,
    sheet: str | None = None,
    lon: str | None = None,
    lat: str | None = None,
    ratio: str | None = None,
    crs: str | None = None,
    resolution: float = 1000,
    overwrite: bool = False,
) -> NewRecipe:
    """Write a commented recipe that maps the land around some samples. Nothing is downloaded.

    Parameters
    ----------
    samples
        Your table of places and ratios.
    output
        The recipe to write.
    sheet
        A workbook's sheet.
    lon
        The column of longitudes or eastings, if its heading is unusual.
    lat
        The same for latitudes or northings.
    ratio
        The same for 87Sr/86Sr.
    crs
        The coordinates' CRS, if they are not WGS84 degrees.
    resolution
        The map's cell size, in metres.
    overwrite
        Whether to replace a recipe that is there.

    Returns
    -------
    NewRecipe
        The recipe's ``path`` and ``bounds``, and the ``samples`` within them.

    Examples
    --------
    >>> isoscape.init("demo/inputs/samples.csv", "mine.toml").path.name
    'mine.toml'
    """
    table, path = Path(samples).expanduser(), Path(output).expanduser()
    _check_paths(table, path, overwrite)
    given = {"sheet": sheet, "lon": lon, "lat": lat, "ratio": ratio, "crs": crs}
    keys = {key: value for key, value in given.items() if value is not None}
    found = _read(validate(SamplesSpec, {"path": table, **keys}, "init"))
    strays = _strays(found.rows)
    bounds = _bounds_around(found.rows.drop(index=strays))
    validate(RegionSpec, {"bounds": bounds, "resolution": resolution}, "init")
    Grid.from_bounds(bounds, resolution)
    found = found.within(bounds)
    if (sites := len(found.sites())) < FEWEST_SITES:
        message = f"a build needs {FEWEST_SITES} sites, and {found.name} has {sites}."
        warnings.warn(message, IsoscapeWarning, stacklevel=2)
    substrates = sorted(set(found.rows["substrate"]) - {""})
    text = _render(
        bounds=[*map(float, bounds)],
        strays=len(strays) and f"{len(strays)} row{'s' * (len(strays) > 1)}",
        resolution=float(resolution),
        meridian=_meridian(bounds),
        samples={"path": _relative(table, path.parent), **keys},
        substrates=substrates if 1 < len(substrates) <= _MOST_SUBSTRATES else None,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, text)
    return NewRecipe(path, bounds, found)


def _check_paths(table: Path, recipe: Path, overwrite: bool) -> None:
    if not table.exists():
        raise IsoscapeError(f"{table}: no such file.")
    if recipe.is_dir() or recipe.suffix.lower() != ".toml":
        raise IsoscapeError(f"{recipe}: give the recipe a file name that ends in .toml.")
    if recipe.exists() and not overwrite:
        raise IsoscapeError(
            f"{recipe} exists; choose another name with {option('output')}, or pass "
            f"{option('overwrite', True)}."
        )


def _read(spec: SamplesSpec) -> Samples:
    try:
        return read_samples(spec)
    except UnclearTableError as error:
        keys = ", ".join(map(option, ("sheet", "lon", "lat", "ratio", "crs")))
        raise IsoscapeError(f"{error} init takes those keys as {keys}.") from None


def _strays(rows: pd.DataFrame) -> pd.Index:
    """Rows far from the bulk that a flipped sign, a swap or a (0, 0) would explain.

    One such row would otherwise stretch the map across half the world.
    """
    lon = pd.Series(unbroken_longitudes(rows["lon"].to_numpy()), rows.index)
    places = pd.DataFrame({"lon": lon, "lat": rows["lat"]})
    low, high = (places.quantile(share, interpolation="nearest") for share in (0.15, 0.85))
    reach = np.maximum(2 * (high - low), _FAR_DEGREES)
    far = ((places < low - reach) | (places > high + reach)).any(axis=1)
    if not far.any():
        return rows.index[:0]
    bulk, distant = _bounds_around(rows[~far]), rows[far]
    explained = likely_slips(distant, bulk, None) != ""
    suspect = distant[explained | (distant[["lon", "lat"]] == 0).all(axis=1)]
    wider = _bounds_around(rows.drop(index=suspect.index))
    return suspect.index[~in_bounds(wider, suspect["lon"].to_numpy(), suspect["lat"].to_numpy())]


def _bounds_around(rows: pd.DataFrame) -> Bounds:
    west, east = _padded(unbroken_longitudes(rows["lon"].to_numpy()))
    south, north = _padded(rows["lat"].to_numpy())
    west, east = (
        (-180, 180) if east - west > 270 else wrap_longitudes(np.array([west, east])).tolist()
    )
    return west, max(south, -90), east, min(north, 90)


def _padded(degrees: np.ndarray) -> tuple[float, float]:
    """The range with a margin, rounded outwards to half degrees."""
    margin = max(_MARGIN_SHARE * np.ptp(degrees), _LEAST_MARGIN_DEGREES)
    return math.floor(2 * (degrees.min() - margin)) / 2, math.ceil(2 * (degrees.max() + margin)) / 2


def _meridian(bounds: Bounds) -> int | None:
    """The region's middle, where the default projection would shear it or cut it in two."""
    west, _, east, _ = bounds
    middle = round((west + east + 360 * (east < west)) / 2 + 180) % 360 - 180
    return middle if abs(middle) > _UPRIGHT_DEGREES else None


def _relative(table: Path, folder: Path) -> str:
    table, folder = table.resolve(), folder.resolve()
    same_drive = table.anchor == folder.anchor
    return (Path(os.path.relpath(table, folder)) if same_drive else table).as_posix()


def _render(**values: Any) -> str:
    layers = find_recipe(_LAYERS_OF).covariates.items()
    covariates = [(name, spec, entries().get(spec.catalogue or "")) for name, spec in layers]
    return render("starter.toml", covariates=covariates, **values)
