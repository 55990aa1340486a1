"""Places in a user's table: degrees in any notation, projected coordinates, or points."""

import math
import re
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyproj
import shapely
from numpy.typing import NDArray

from isoscape.degrees import Bounds, in_bounds
from isoscape.errors import IsoscapeError, UnclearTableError
from isoscape.recipe import SamplesSpec
from isoscape.tables import Table, heading_key
from isoscape.tables.numerals import MISSING, plain

OnLand: TypeAlias = Callable[[NDArray[np.float64], NDArray[np.float64]], NDArray[np.bool_]]

WGS84 = pyproj.CRS("EPSG:4326")

_NAMES = {
    "EW": ("lon", "longitude", "long", "lng", "longitud", "längengrad"),
    "NS": ("lat", "latitude", "latitud", "breitengrad"),
}
_DECIMAL = (
    *("{}", "{} dd", "{} decimal", "{} decimal degrees", "{} wgs84", "decimal {}", "dec {}"),
    *("dd {}", "gps {}", "site {}", "sample {}", "{} dms"),
)
_WHOLE_DEGREES = ("{} deg", "{} degrees", "{} d")
_MINUTES = ("{} min", "{} minutes", "{} m")
_SECONDS = ("{} sec", "{} seconds", "{} s")
_HEMISPHERE = ("{} hemisphere", "{} hem", "{} direction", "{} dir", "{} ref")
_PLANAR = (
    ["easting", "eastings", "utm easting", "utm e", "utm x", "x coord", "point x", "x", "east"],
    ["northing", "northings", "utm northing", "utm n", "utm y", "y coord", "point y", "y", "north"],
)

_PART = r"(\d+(?:\.\d*)?|\.\d+)"
_ANGLE = re.compile(
    rf"([nsew])? ?([+-])? ?{_PART}"
    rf"(?:(?: ?(?:[°:]|d|deg) ?| ){_PART}"
    rf"(?:(?: ?(?:[':]|m|min) ?| ){_PART} ?(?:\"|''|')?| ?(?:'|m|min))?| ?(?:°|d|deg))?"
    r" ?([nsew])?"
)
_ANGLE_MARKS = str.maketrans(
    dict.fromkeys("\u00ba\u02da", "°")
    | dict.fromkeys("\u2018\u2019\u2032\u00b4`", "'")
    | dict.fromkeys("\u201c\u201d\u2033", '"')
    | {",": "."}
)

# Each slip is undone by (swap?, sign of the longitude, sign of the latitude).
_SLIPS = {
    "the sign of the longitude is flipped": (False, -1, 1),
    "the sign of the latitude is flipped": (False, 1, -1),
    "longitude and latitude are swapped": (True, 1, 1),
    "both signs are flipped": (False, -1, -1),
}


def parse_degrees(text: str, hemispheres: str) -> float:
    """Decimal degrees from "-3.5", "3,5 W", "W 3°30'" or "3 30 00 W"; NaN if it is no such angle.

    `hemispheres` is "EW" or "NS".
    """
    text = plain(text.translate(_ANGLE_MARKS))
    if re.fullmatch(r"[+-]?\d+(\.\d*)?[eE][+-]?\d{1,2}", text):
        return float(text)
    # In "3d30m15s" the last letter means seconds, not south.
    match = _ANGLE.fullmatch(re.sub(r"(m ?[\d.]+ ?)s", r'\1"', text).lower())
    if not match:
        return math.nan
    before, sign, *written, after = match.groups("")
    parts = [float(part) for part in written if part]
    letter = (before + after).upper()
    if (
        letter not in ("", *hemispheres)
        or (sign, letter) in (("-", hemispheres[0]), ("+", hemispheres[1]))
        or any(part > 60 for part in parts[1:])
        or not all(part.is_integer() for part in parts[:-1])
    ):
        return math.nan
    angle = sum(part / 60**position for position, part in enumerate(parts))
    return -angle if sign == "-" or letter == hemispheres[1] else angle


def read_places(table: Table, spec: SamplesSpec) -> pd.DataFrame:
    """Each row's `lon` and `lat` in WGS84, with a `problem` if unusable and a `remark` if odd."""
    if table.geometry is not None and not (spec.lon or spec.lat):
        crs = spec.crs or table.geometry.crs
        if crs is None:
            raise UnclearTableError(f"{table.name} has no CRS; give crs in [samples].")
        crs = pyproj.CRS(crs)
        places = _from_points(table)
    else:
        crs = pyproj.CRS(spec.crs or WGS84)
        places = _from_columns(table, spec, crs)
    _check_units(table, places, crs)
    if crs != WGS84:
        transformer = pyproj.Transformer.from_crs(crs, WGS84, always_xy=True)
        places["lon"], places["lat"] = transformer.transform(places["lon"], places["lat"])
    return _onto_globe(places)


def _from_points(table: Table) -> pd.DataFrame:
    shapes = table.geometry.to_numpy()
    single = shapely.get_num_coordinates(shapes) == 1
    points = shapely.get_geometry(np.where(single, shapes, None), 0)
    places = {"lon": shapely.get_x(points), "lat": shapely.get_y(points)}
    problem = np.where(single, "", "the geometry is not a single point")
    return pd.DataFrame(places | {"problem": problem}, index=table.frame.index)


def _from_columns(table: Table, spec: SamplesSpec, crs: pyproj.CRS) -> pd.DataFrame:
    places = pd.DataFrame({"problem": ""}, index=table.frame.index)
    axes = zip(("lon", "lat"), _headings(table, spec, crs), ("EW", "NS"), strict=True)
    for axis, heading, hemispheres in axes:
        if crs.is_geographic:
            cells = _whole_angles(table, heading, hemispheres)
            places[axis] = _degrees(table.name, heading, cells, hemispheres)
        else:
            cells = table.frame[heading]
            places[axis] = table.numbers(heading, strict=False)
        unread = cells[places[axis].isna() & (places["problem"] == "")]
        places.loc[unread.index, "problem"] = [
            _unreadable(heading, cell, hemispheres) for cell in unread
        ]
    return places


def _unreadable(heading: str, cell: str, hemispheres: str) -> str:
    if cell.lower() in MISSING:
        return f"no value for {heading!r}"
    if not math.isnan(parse_degrees(cell, "NS" if hemispheres == "EW" else "EW")):
        return f"{cell!r} under {heading!r} is on the other axis; are the coordinates swapped?"
    return f"cannot read {cell[:60]!r} under {heading!r} as a coordinate"


def _spellings(hemispheres: str, *patterns: str) -> list[str]:
    return [pattern.format(name) for pattern in patterns for name in _NAMES[hemispheres]]


def _angle_heading(table: Table, hemispheres: str) -> str | None:
    # First, because "Lat (deg)" and "Lat (min)" would both answer to "lat".
    if table.find(_spellings(hemispheres, *_MINUTES)) and (
        heading := table.find(_spellings(hemispheres, *_WHOLE_DEGREES))
    ):
        return heading
    lettered = (f"{{}} {letter}" for letter in hemispheres)
    return table.find(_spellings(hemispheres, *_DECIMAL, *_WHOLE_DEGREES, *lettered))


def _headings(table: Table, spec: SamplesSpec, crs: pyproj.CRS) -> tuple[str, str]:
    for as_angles in (crs.is_geographic, not crs.is_geographic):
        lon, lat = (
            table.column(given)
            if given
            else (_angle_heading(table, hemispheres) if as_angles else table.find(planar))
            for given, hemispheres, planar in zip(
                (spec.lon, spec.lat), _NAMES, _PLANAR, strict=True
            )
        )
        if lon and lat and lon != lat:
            return lon, lat
    raise UnclearTableError(
        f"{table.name}: cannot find two coordinates among {table.headings}; "
        "head them 'lon' and 'lat', or give lon and lat in [samples]."
    )


def _whole_angles(table: Table, heading: str, hemispheres: str) -> pd.Series:
    """The cells of a column, joined by any minutes, seconds and hemisphere in other columns."""
    cells = table.frame[heading]
    minutes = table.find(_spellings(hemispheres, *_MINUTES))
    if minutes and heading == table.find(_spellings(hemispheres, *_WHOLE_DEGREES)):
        for part in filter(None, (minutes, table.find(_spellings(hemispheres, *_SECONDS)))):
            cells = (cells + " " + table.frame[part]).where(cells != "", "")
    spellings = [hemispheres, *_spellings(hemispheres, f"{{}} {hemispheres}", *_HEMISPHERE)]
    if (column := table.find(spellings)) and column != heading:
        letters = table.frame[column].str[:1].str.upper()
        unlettered = letters.isin([*hemispheres]) & ~cells.str.contains("^$|[NSEW]")
        cells = cells.mask(unlettered, cells.str.strip() + " " + letters)
    return cells.str.strip()


def _degrees(name: str, heading: str, cells: pd.Series, hemispheres: str) -> pd.Series:
    angles = cells.map({cell: parse_degrees(cell, hemispheres) for cell in cells.unique()})
    negative = "w|west" if hemispheres == "EW" else "s|south"
    in_heading = f"({'|'.join(_NAMES[hemispheres])})(o|deg|degrees|dd)?({negative})"
    if not re.fullmatch(in_heading, heading_key(heading)):
        return angles
    # Under a heading such as "Longitude (°W)", a bare 3.5 lies in the west.
    bare = ~cells.str.contains("[NSEWnew]") & (angles > 0)
    if bare.any() and cells.map(plain).str.startswith("-").any():
        raise IsoscapeError(
            f"{name}: {heading!r} names a hemisphere but holds both signs; "
            "take the hemisphere out of the heading and make west and south negative."
        )
    return angles.mask(bare, -angles)


def _check_units(table: Table, places: pd.DataFrame, crs: pyproj.CRS) -> None:
    size = places[["lon", "lat"]].dropna().abs().max(axis=1)
    if crs.is_geographic and (size > 360).mean() > 0.5:
        raise UnclearTableError(
            f"{table.name}: coordinates such as {size[size > 360].iloc[0]:.10g} are not degrees; "
            'give their projection in [samples], such as crs = "EPSG:27700".'
        )
    if not crs.is_geographic and (size <= 360).mean() > 0.5:
        raise UnclearTableError(
            f"{table.name}: the coordinates look like degrees, but the CRS is {crs.name}; "
            'set crs = "EPSG:4326" in [samples].'
        )


def _onto_globe(places: pd.DataFrame) -> pd.DataFrame:
    lon, lat = places["lon"], places["lat"]
    impossible = (places["problem"] == "") & ~(lon.between(-180, 360) & lat.between(-90, 90))
    swapped = lat.between(-180, 360) & lon.between(-90, 90)
    places.loc[impossible, "problem"] = "the coordinates are not on the globe"
    places.loc[impossible & swapped, "problem"] += "; are longitude and latitude swapped?"
    wrapped = ~impossible & (lon > 180)
    return places.assign(
        # Rounding takes off the error of the subtraction, so that 356.1 and -3.9 are one site.
        lon=lon.mask(wrapped, (lon - 360).round(12)),
        remark=np.where(wrapped, "a longitude above 180 was read as degrees east, 0 to 360", ""),
    )


def likely_slips(places: pd.DataFrame, bounds: Bounds, on_land: OnLand | None) -> pd.Series:
    """For each place, a clause on the slips whose undoing would put it in the region, or ""."""
    hints = np.full(len(places), "", dtype=object)
    where = "in the region" if on_land is None else "on land in the region"
    for slip, (swap, lon_sign, lat_sign) in _SLIPS.items():
        first, second = ("lat", "lon") if swap else ("lon", "lat")
        lon, lat = lon_sign * places[first].to_numpy(), lat_sign * places[second].to_numpy()
        fits = (
            in_bounds(bounds, lon, lat) & ((lon != places["lon"]) | (lat != places["lat"])).values
        )
        if lon_sign == lat_sign == -1:
            fits &= hints == ""
        if on_land is not None and fits.any():
            fits[fits] = on_land(lon[fits], lat[fits])
        hints[fits] += np.where(hints[fits] == "", f"; it lies {where} if {slip}", f" or if {slip}")
    return pd.Series(hints, index=places.index, dtype=str)
