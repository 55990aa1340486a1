"""Tables in a GIS layer or a DataFrame."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from isoscape.errors import IsoscapeError
from isoscape.tables.layout import assemble, cell_text
from isoscape.tables.table import Table
from isoscape.tables.text import guess_encoding
from isoscape.tables.workbooks import pick_sheet

LAYERS = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".gdb", ".kml", ".gml", ".zip")
_LATIN_1 = "ISO-8859-1"


def read_layer(
    path: Path, layers: Sequence[str], encoding: str | None, advise: Callable[..., str]
) -> Table:
    import pyogrio  # here, so that plain tables load without GDAL

    from isoscape.runtime.vectors import readable

    try:
        names = [name for name, _ in pyogrio.list_layers(readable(path))]
        if len(layers or names) > 1:
            raise IsoscapeError(
                f"{path} has the layers {', '.join(names)}; name one with {advise('sheet')}."
            )
        layer = pick_sheet(path, layers[0], names) if layers else None
        read = partial(pyogrio.read_dataframe, readable(path), layer=layer)
        notes: tuple[str, ...] = ()
        # pyogrio reads a shapefile that names no code page as Latin-1, which keeps every byte.
        if not encoding and pyogrio.read_info(readable(path), layer)["encoding"] == _LATIN_1:
            content = read(read_geometry=False).to_csv().encode(_LATIN_1)
            _, encoding, notes = guess_encoding(path, content, advise)
        features = read(encoding=encoding)
    except (
        pyogrio.errors.DataSourceError,
        pyogrio.errors.DataLayerError,
        LookupError,
        UnicodeError,
    ) as error:
        raise IsoscapeError(f"{path} cannot be read as a GIS layer: {error}") from None
    return replace(read_frame(str(path), features), notes=notes)


def read_frame(name: str, frame: pd.DataFrame) -> Table:
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    geometry = None
    if column := getattr(frame, "active_geometry_name", None):
        geometry, frame = frame[column], frame.drop(columns=column)
    values = frame.astype(object).where(frame.notna(), "").to_numpy()
    rows = {number: [cell_text(cell) for cell in row] for number, row in enumerate(values, start=1)}
    if geometry is None:
        rows = {number: row for number, row in rows.items() if any(row)}
    table = assemble(name, [cell_text(heading) for heading in frame.columns], rows)
    return replace(table, geometry=geometry, known_marks=frozenset("."))
