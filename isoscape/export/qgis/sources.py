"""The text by which QGIS finds a layer and picks its rows."""

from urllib.parse import quote, urlencode

from isoscape.export.qgis.layers import Points, Regions
from isoscape.grid import LONLAT


def points_source(path: str, points: Points) -> str:
    options = {"type": "csv", "xField": points.lon, "yField": points.lat, "crs": LONLAT}
    return f"file:{quote(path)}?{urlencode(options, safe=':', quote_via=quote)}"


def regions_source(path: str, regions: Regions) -> str:
    parts = [path]
    if regions.layer:
        parts.append(f"layername={regions.layer}")
    if regions.where:
        tests = [f'"{column}" = {_literal(value)}' for column, value in regions.where.items()]
        parts.append(f"subset={' AND '.join(tests)}")
    return "|".join(parts)


def _literal(value: str | float) -> str:
    """A value in SQLite's syntax."""
    if not isinstance(value, str):
        return str(value)
    if value.isprintable() and "|" not in value:
        return "'" + value.replace("'", "''") + "'"
    # QGIS splits a source at "|", and XML cannot hold control characters.
    return f"CAST(X'{value.encode().hex()}' AS TEXT)"
