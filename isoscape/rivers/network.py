"""A river's reaches: what flows where, and how much each one adds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
import shapely
from scipy import sparse

from isoscape.errors import IsoscapeError, option
from isoscape.grid import transformer
from isoscape.rasters.lines import Reaches
from isoscape.rivers.drawing import Drawing
from isoscape.rivers.flow import Flow
from isoscape.rivers.layers import LineLayer, read_lines
from isoscape.rivers.weights import LENGTH, Weights, weigh
from isoscape.runtime.describing import counted, some
from isoscape.tables import TableSource, list_columns
from isoscape.tables.roles import with_no_word_on_errors

WrongWay: TypeAlias = Literal["refuse", "turn", "keep"]
GAP_METRES, MOST_GAP_METRES = 100.0, 10_000

_MOST_WRONG, _FEW = 0.2, 3
"""If more lines run the wrong way than this share and this number, the outlet is a guess."""
_MOUTH_KM = 10
_COASTLINE = ("coastline", "566")
_MINOR_ARM, _MINOR_SHARE = 2, 0.01
"""NHDPlus's code for the lesser arm of a fork, and the water that it gets beside the main arm's."""


@dataclass(frozen=True, eq=False)
class Network:
    """`labels` has each one's id under `reach`, and any `name`. `notes` say what was changed."""

    name: str
    reaches: Reaches
    labels: pd.DataFrame
    flow: Flow
    weights: Weights
    notes: list[str]
    columns: pd.DataFrame


def read_network(
    source: TableSource,
    *,
    layer: str | None = None,
    weight: Sequence[str] = (),
    gap: float = GAP_METRES,
    wrong_way: WrongWay = "refuse",
    mouth: tuple[float, float] | None = None,
    min_area: float | None = None,
) -> Network:
    """The options are those of `river`."""
    if wrong_way not in get_args(WrongWay):
        raise IsoscapeError(f"{option('wrong_way')} is refuse, turn or keep, not {wrong_way!r}.")
    if not 0 <= gap <= MOST_GAP_METRES:
        raise IsoscapeError(f"{option('gap')} is 0 to {MOST_GAP_METRES:,} metres, not {gap:g}.")
    given = read_lines(source, layer, [it for it in weight if it != LENGTH], min_area)
    given, labels, notes = _without_other_features(given, _labels(given))
    name, shapes = given.table.name, shapely.force_2d(given.features.geometry.to_numpy())
    lines = reaches = Reaches(shapes, given.features.crs.to_wkt())
    flow, used = _stated_flow(given)
    owners = np.arange(len(lines))
    if flow is None:
        # The National Hydrography Dataset draws every line with its flow.
        way = "keep" if given.get("direction") is not None and wrong_way == "refuse" else wrong_way
        point = None if mouth is None else _mouth(lines, mouth)
        drawing = _drawn_flow(name, Drawing.of(lines.flat, gap), labels, way, point, notes)
        flow, owners = Flow.between(*drawing.nodes), drawing.owners
        reaches, labels = _parts(lines, labels, drawing)
    elif mouth is not None:
        raise IsoscapeError(f"{name} says itself what flows where; leave out {option('mouth')}.")
    _refuse_loops(name, flow, labels)
    weights = weigh(given, _links(flow, owners), lines.km, weight).among(owners, reaches.km)
    used += ["id", "name", "kind", *weights.roles]
    roles = {
        it: (role.split(" " + it)[0], "") for role, it in given.headings.items() if role in used
    }
    columns = with_no_word_on_errors(list_columns(given.table, roles))
    return Network(name, reaches, labels, flow, weights, notes + weights.notes, columns)


def called(labels: pd.DataFrame) -> pd.Series:
    """Some reaches for a message, such as "12 (Deer Creek)"."""
    names = labels.get("name", pd.Series("", labels.index))
    return labels["reach"].astype(str) + (" (" + names + ")").where(names != "", "")


def _labels(given: LineLayer) -> pd.DataFrame:
    """Without ids that tell the lines apart, they go by their numbers in the file."""
    ids = given.get("id")
    if ids is None or not ids.is_unique or ids.isna().any():
        index = given.features.index
        ids = pd.Series(index if index.is_unique else range(len(index)))
    labels = pd.DataFrame({"reach": _keys(ids).to_numpy()}).infer_objects()
    if (names := given.get("name")) is not None:
        labels["name"] = names.fillna("").astype(str).str.strip().to_numpy()
    return labels


def _keys(cells: pd.Series) -> pd.Series:
    """Ids as whole numbers if all are such, so that 7, 7.0 and "7" match."""
    numbers = pd.to_numeric(cells, errors="coerce")
    are_whole = numbers.count() == cells.count() and (numbers.dropna() % 1 == 0).all()
    return (numbers.astype("Int64") if are_whole else cells).reset_index(drop=True)


def _without_other_features(
    given: LineLayer, labels: pd.DataFrame
) -> tuple[LineLayer, pd.DataFrame, list[str]]:
    shapes, kinds = given.features.geometry.to_numpy(), given.get("kind")
    faults = {
        "they are no lines": (shapely.get_dimensions(shapes) != 1) | (shapely.length(shapes) == 0)
    }
    if kinds is not None:
        faults["they are coastlines"] = kinds.astype(str).str.lower().isin(_COASTLINE).to_numpy()
    if not {"to node", "next reach"} & given.headings.keys():
        faults["they repeat other lines"] = (
            pd.Series(shapely.to_wkb(shapes)).duplicated().to_numpy()
        )
    notes = [
        f"Left out, since {reason}: {some(called(labels[rows]))}."
        for reason, rows in faults.items()
        if rows.any()
    ]
    if not (kept := ~np.any([*faults.values()], axis=0)).any():
        raise IsoscapeError(f"{given.table.name} has no line of a river. {' '.join(notes)}")
    return replace(given, features=given.features[kept]), labels[kept].reset_index(drop=True), notes


def _stated_flow(given: LineLayer) -> tuple[Flow | None, list[str]]:
    """From the layer's own columns, if they join most of its lines; and those columns' roles."""
    count = len(given.features)
    for first, second in (("from node", "to node"), ("id", "next reach")):
        if given.get(first) is None or given.get(second) is None:
            continue
        nodes = pd.factorize(_keys(pd.concat([given.get(first), given.get(second)])))[0]
        (starts, ends), own = nodes.reshape(2, -1), nodes.max() + 1 + np.arange(count)
        if first == "id" and len({*starts}) < count:
            continue
        starts, ends = (
            np.where(starts < 0, own, starts),
            np.where((ends < 0) | (ends == starts), own + count, ends),
        )
        arms = given.get("divergence")
        sizes = None if arms is None else np.where(arms == _MINOR_ARM, _MINOR_SHARE, 1)
        if (flow := Flow.between(starts, ends, sizes)).outflows.astype(bool).mean() >= 0.5:
            return flow, [first, second, "divergence"]
    return None, []


def _drawn_flow(
    name: str,
    drawing: Drawing,
    labels: pd.DataFrame,
    way: WrongWay,
    mouth: shapely.Point | None,
    notes: list[str],
) -> Drawing:
    if way != "keep" and drawing.runs_upstream():
        drawing = drawing.turned(True)
        notes.append("The lines are drawn from the mouth to the sources, so all were turned.")
    pieces, drawing = drawing.pieces.max(), drawing.without_gaps()
    if closed := int(pieces - drawing.pieces.max()):
        notes.append(f"Closed {counted(closed, 'gap')} of up to {drawing.gap:g} m between lines.")
    _refuse_loops(name, Flow.between(*drawing.nodes), labels.iloc[drawing.owners])
    if (way == "keep" and mouth is None) or not (wrong := drawing.wrong_way(mouth)).any():
        return drawing
    names = some(called(labels.iloc[np.unique(drawing.owners[wrong])]))
    if mouth is None and wrong.sum() > max(_MOST_WRONG * len(wrong), _FEW):
        raise IsoscapeError(
            f"{name}: {wrong.sum():,} of its {len(wrong):,} lines are drawn against the flow, such "
            f"as {names}. That is too many to tell where the river ends; give its mouth's "
            f"longitude and latitude with {option('mouth')}."
        )
    if mouth is None and way == "refuse":
        raise IsoscapeError(
            f"{name}: these lines are drawn against the flow of those around them: {names}. "
            f"Reverse them in a GIS, or with {option('wrong_way', 'turn')}. If they are canals or "
            f"the arms of a delta, give {option('wrong_way', 'keep')}."
        )
    notes.append(f"Turned, since they were drawn against the flow: {names}.")
    return drawing.turned(wrong)


def _mouth(lines: Reaches, mouth: tuple[float, float]) -> shapely.Point:
    points = lines.points({"lon": np.array(mouth[:1]), "lat": np.array(mouth[1:])})
    if lines.nearest(points)[1][0] > 1000 * _MOUTH_KM:
        raise IsoscapeError(
            f"{option('mouth')} is over {_MOUTH_KM} km from every line; give the longitude first."
        )
    return points[0]


def _parts(lines: Reaches, labels: pd.DataFrame, drawing: Drawing) -> tuple[Reaches, pd.DataFrame]:
    """The parts of line 12, if it is cut, are called 12-1, 12-2 and so on."""
    owners = pd.Series(drawing.owners)
    shapes, labels = lines.shapes[owners], labels.iloc[owners].reset_index(drop=True)
    if (is_cut := owners.duplicated(keep=False).to_numpy()).any():
        back = transformer(lines.plane, lines.crs).transform
        shapes[is_cut] = shapely.transform(drawing.lines[is_cut], back, interleaved=False)
        endings = "-" + (owners.groupby(owners).cumcount() + 1).astype(str)
        labels["reach"] = labels["reach"].astype(str) + endings.where(is_cut, "")
    return Reaches(shapes, lines.crs), labels


def _refuse_loops(name: str, flow: Flow, labels: pd.DataFrame) -> None:
    if (looping := flow.looping()).any():
        raise IsoscapeError(
            f"{name}: the water of these lines flows round in a loop: "
            f"{some(called(labels[looping]).unique())}. Reverse or delete one line of each loop."
        )


def _links(flow: Flow, owners: np.ndarray) -> sparse.csr_array:
    """`[j, i]` is 1 if the user's line i flows straight into line j."""
    below, above = (owners[it] for it in flow.shares.nonzero())
    links = sparse.csr_array((below != above, (below, above)), (owners.max() + 1,) * 2)
    links.eliminate_zeros()
    return links.astype(float)
