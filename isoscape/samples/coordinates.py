"""Places in a user's table: degrees in any notation, projected coordinates, or points."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyproj
import shapely
from numpy.typing import NDArray

from isoscape.degrees import Bounds, in_bounds, with_margin
from isoscape.errors import IsoscapeError
from isoscape.samples.angles import parse_degrees
from isoscape.samples.coordinate_columns import HEMISPHERES, candidates, check_minutes, read_angles
from isoscape.tables import Roles, Table, parse_heading
from isoscape.tables.cells import is_blank

OnLand: TypeAlias = Callable[[NDArray[np.float64], NDArray[np.float64]], NDArray[np.bool_]]

WGS84 = pyproj.CRS("EPSG:4326")

_FAR_KM = 2000
_GRID_REFERENCE = r"[HNOST][A-Z] ?\d{2,5} ?\d{2,5}"

# Each slip is undone by (swap?, sign of the longitude, sign of the latitude).
_SLIPS = {
    "the sign of the longitude is flipped": (False, -1, 1),
    "the sign of the latitude is flipped": (False, 1, -1),
    "longitude and latitude are swapped": (True, 1, 1),
    "both signs are flipped": (False, -1, -1),
}


def read_places(
    table: Table, lon: str | None = None, lat: str | None = None, crs: str | None = None
) -> tuple[pd.DataFrame, Roles]:
    """Each row's `lon` and `lat` in WGS84, and the columns that gave them.

    A row has a `problem` if it is unusable, a `remark` if it is odd, and is `blank` if it states
    no place at all.
    """
    if table.geometry is not None and not (lon or lat):
        if not (crs or table.geometry.crs):
            raise IsoscapeError(f"{table.name} has no CRS; give it with {table.option('crs')}.")
        system = _system(table, crs or table.geometry.crs)
        places, roles = _from_points(table), Roles()
    else:
        system = _system(table, crs or WGS84)
        places, roles = _from_columns(table, (lon, lat), system)
    _check_units(table, places, system)
    if system != WGS84:
        transformer = pyproj.Transformer.from_crs(system, WGS84, always_xy=True)
        places["lon"], places["lat"] = transformer.transform(places["lon"], places["lat"])
        _check_area(table, places, system)
    return _onto_globe(places), roles


def checked_places(
    table: Table, lon: str | None, lat: str | None, crs: str | None, *, optional: bool
) -> tuple[pd.DataFrame, Roles]:
    """As `read_places`, for jobs that drop no row. If places are `optional`, they may be NaN."""
    if optional and not (lon or lat or crs or has_places(table)):
        return pd.DataFrame(math.nan, table.frame.index, ["lon", "lat"]), {}
    places, roles = read_places(table, lon, lat, crs)
    is_wrong = (places["problem"] != "") & ~(places["blank"] & optional)
    for row, problem in places.loc[is_wrong, "problem"].items():
        fix = "" if problem.endswith("?") else "; correct or remove the row."
        raise IsoscapeError(f"{table.name}, {table.place(row)}: {problem}{fix}")
    return places, roles


def has_places(table: Table) -> bool:
    """Whether a table that need not have coordinates seems to have them."""
    lons, lats = (
        [it for it in candidates(table, name) if not _is_words(table.frame[it])]
        for name in HEMISPHERES
    )
    plainly = any(not _qualifier(name) for name in (*lons, *lats))
    return table.geometry is not None or plainly or bool(lons and lats)


def _is_words(cells: pd.Series) -> bool:
    """Whether a column holds text and no digit, as "Lat." does for the side of a bone."""
    return not (cells.str.contains(r"\d").any() or cells.map(is_blank).all())


def _qualifier(heading: str) -> tuple[str, ...]:
    axis = parse_heading(heading).axis
    return axis.others if axis else ()


def _system(table: Table, crs: str | pyproj.CRS) -> pyproj.CRS:
    try:
        system = pyproj.CRS(crs)
        if system.is_geographic or system.is_projected:
            return system
    except pyproj.exceptions.CRSError:
        pass
    raise IsoscapeError(
        f"{table.name}: {str(crs)[:60]!r} is not a known CRS on the Earth; give a code, as in "
        f"{table.option('crs', 'EPSG:27700')}."
    )


def _from_points(table: Table) -> pd.DataFrame:
    shapes = table.geometry.to_numpy()
    single = shapely.get_num_coordinates(shapes) == 1
    points = shapely.get_geometry(np.where(single, shapes, None), 0)
    places = {"lon": shapely.get_x(points), "lat": shapely.get_y(points)}
    problem = np.where(single, "", "the geometry is not a single point")
    blank = shapely.is_missing(shapes)
    return pd.DataFrame(places | {"problem": problem, "blank": blank}, index=table.frame.index)


def _from_columns(
    table: Table, given: tuple[str | None, str | None], crs: pyproj.CRS
) -> tuple[pd.DataFrame, Roles]:
    places = pd.DataFrame({"problem": "", "blank": True}, index=table.frame.index)
    roles: Roles = {}
    for name, chosen, headings in zip(
        HEMISPHERES, given, _headings(table, given, crs), strict=True
    ):
        if crs.is_geographic:
            angles = read_angles(table, headings, name, chosen=bool(chosen))
            heading, cells, places[name] = angles.heading, angles.cells, angles.degrees
            roles |= angles.roles
        else:
            if len(headings) > 1:
                raise table.ambiguity(headings, "a coordinate", table.option(name))
            heading, cells = headings[0], table.frame[headings[0]]
            places[name] = table.numbers(heading, strict=False)
            roles[heading] = name, crs.name
        places["blank"] &= table.frame[heading].map(is_blank).astype(bool)
        unread = cells[places[name].isna() & (places["problem"] == "")]
        places.loc[unread.index, "problem"] = [
            _unreadable(heading, cell, HEMISPHERES[name]) for cell in unread
        ]
    if crs.is_geographic and not all(given):
        check_minutes(table, roles)
    return places, roles


def _unreadable(heading: str, cell: str, hemispheres: str) -> str:
    if is_blank(cell):
        return f"no value for {heading!r}"
    if not math.isnan(parse_degrees(cell, "NS" if hemispheres == "EW" else "EW")):
        return f"{cell!r} under {heading!r} is on the other axis; are the coordinates swapped?"
    hint = "; should the brackets be a minus sign?" if cell.startswith("(") else ""
    return f"cannot read {cell[:60]!r} under {heading!r} as a coordinate{hint}"


def _headings(
    table: Table, given: tuple[str | None, str | None], crs: pyproj.CRS
) -> tuple[list[str], list[str]]:
    kinds = [("lon", "lat"), ("x", "y")]
    for axes in kinds if crs.is_geographic else reversed(kinds):
        lons, lats = (
            [table.column(chosen)] if chosen else candidates(table, axis)
            for chosen, axis in zip(given, axes, strict=True)
        )
        if not any(given):
            # "Long bone" makes no pair with "Latitude".
            paired = {*map(_qualifier, lons)} & {*map(_qualifier, lats)}
            lons, lats = (
                [it for it in found if _qualifier(it) in paired] for found in (lons, lats)
            )
        if lons and lats and lons != lats:
            return lons, lats
    for _, cells in table.frame.items():
        if cells.str.fullmatch(_GRID_REFERENCE).mean() > 0.5 and cells.str.contains(" ").any():
            raise IsoscapeError(
                f"{table.name}: {cells.name!r} seems to hold British grid references; convert them "
                f"to degrees, or to eastings and northings for {table.option('crs', 'EPSG:27700')}."
            )
    raise IsoscapeError(
        f"{table.name}: cannot find two coordinates among {table.headings}; name them with "
        f"{table.option('lon')} and {table.option('lat')}, or head them 'lon' and 'lat'."
    )


def _check_units(table: Table, places: pd.DataFrame, crs: pyproj.CRS) -> None:
    size = places[["lon", "lat"]].dropna().abs().max(axis=1)
    if crs.is_geographic and (size > 360).mean() > 0.5:
        words = {word for name in table.frame for word in parse_heading(name).words}
        example = "EPSG:2154" if "l93" in words or {"lambert", "93"} <= words else "EPSG:27700"
        raise IsoscapeError(
            f"{table.name}: coordinates such as {size[size > 360].iloc[0]:.10g} are not degrees; "
            f"give their projection, as in {table.option('crs', example)}."
        )
    if not crs.is_geographic and (size <= 360).mean() > 0.5:
        raise IsoscapeError(
            f"{table.name}: the coordinates look like degrees, but the CRS is {crs.name}; "
            f"give {table.option('crs', 'EPSG:4326')}."
        )
    if crs.utm_zone and table.geometry is None and (zone := table.matches(("utm zone", "zone"))):
        numbers = table.frame[zone[0]].str.extract(r"^(\d\d?) ?[A-Za-z]?$")[0].dropna().astype(int)
        table.refuse(
            table.frame.loc[numbers.index[numbers != int(crs.utm_zone[:-1])], zone[0]],
            f"is not the zone of {crs.name}; convert the coordinates to degrees, or if this "
            "column holds no UTM zone, rename it",
        )


def _check_area(table: Table, places: pd.DataFrame, crs: pyproj.CRS) -> None:
    """Stop if every place lies far outside the part of the world that the CRS is for."""
    located = places[np.isfinite(places["lon"])]
    if crs.area_of_use is None or located.empty:
        return
    lon, lat = located["lon"].to_numpy(), located["lat"].to_numpy()
    if not in_bounds(with_margin(crs.area_of_use.bounds, _FAR_KM), lon, lat).any():
        raise IsoscapeError(
            f"{table.name}: in {crs.name}, {table.place(located.index[0])} lies at longitude "
            f"{lon[0]:.1f} and latitude {lat[0]:.1f}, far from where that CRS is used; give "
            f"{table.option('crs')} the one that the coordinates are in."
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
