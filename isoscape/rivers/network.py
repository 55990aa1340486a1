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
from isoscape.rivers.layers import MINOR_ARM, LineLayer, read_lines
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
_WITH_FLOW, _NO_FLOW = ("1", "withdigitized"), ("0", "uninitialized")
"""How the National Hydrography Dataset says whether a line is drawn with its flow."""
_MINOR_SHARE = 0.01
"""The water that the lesser arm of a fork gets beside the main arm's."""
_APART_METRES, _MOST_APART = 1000, 0.25
"""If this share of the linked lines lie so far apart, the columns do not tell of the flow."""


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
    concentrations: bool = True,
) -> Network:
    """The options are those of `river`, and whether to use any column of `concentrations`."""
    if wrong_way not in get_args(WrongWay):
        raise IsoscapeError(f"{option('wrong_way')} is refuse, turn or keep, not {wrong_way!r}.")
    if not 0 <= gap <= MOST_GAP_METRES:
        raise IsoscapeError(f"{option('gap')} is 0 to {MOST_GAP_METRES:,} metres, not {gap:g}.")
    given = read_lines(source, layer, [it for it in weight if it != LENGTH], min_area)
    if not concentrations:
        given.headings.pop("concentration", None)
    given, labels, notes = _without_other_features(given, _labels(given))
    name, shapes = given.table.name, shapely.force_2d(given.features.geometry.to_numpy())
    lines = reaches = Reaches(shapes, given.features.crs.to_wkt())
    flow, used = _stated_flow(given, lines, labels, max(gap, _APART_METRES), notes)
    owners = np.arange(len(lines))
    if flow is None:
        is_trusted = wrong_way == "refuse" and _directions(given).isin(_WITH_FLOW).all()
        way = "keep" if is_trusted else wrong_way
        point = None if mouth is None else _mouth(lines, mouth)
        drawing = _drawn_flow(name, Drawing.of(lines.flat, gap), labels, way, point, notes)
        flow, owners = Flow.between(*drawing.nodes), drawing.owners
        reaches, labels = _parts(lines, labels, drawing)
    elif mouth is not None:
        raise IsoscapeError(f"{name} says itself what flows where; leave out {option('mouth')}.")
    _refuse_loops(name, flow, labels)
    weights = weigh(given, _links(flow, owners), lines.km, weight).among(owners, reaches.km)
    used += ["direction"] * bool(_directions(given).any())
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
    ids = _keys(ids) if pd.api.types.is_numeric_dtype(ids) else ids
    labels = pd.DataFrame({"reach": ids.to_numpy()}).infer_objects()
    if (names := given.get("name")) is not None:
        labels["name"] = names.fillna("").astype(str).str.strip().to_numpy()
    return labels


def _keys(cells: pd.Series) -> pd.Series:
    """Ids as whole numbers if all are such, so that 7, 7.0 and "7" match."""
    numbers = pd.to_numeric(cells, errors="coerce")
    known = numbers.dropna()
    are_whole = len(known) == cells.count() and ((known % 1 == 0) & (known.abs() < 2**53)).all()
    return (numbers.astype("Int64") if are_whole else cells).reset_index(drop=True)


def _directions(given: LineLayer) -> pd.Series:
    """The National Hydrography Dataset's codes; empty where a column holds anything else."""
    codes = pd.Series("", given.features.index)
    if (cells := given.get("direction")) is None:
        return codes
    texts = cells.astype(str).str.lower().str.replace(r" |\.0$", "", regex=True)
    return (
        texts if texts.isin(_WITH_FLOW + _NO_FLOW).all() and texts.isin(_WITH_FLOW).any() else codes
    )


def _without_other_features(
    given: LineLayer, labels: pd.DataFrame
) -> tuple[LineLayer, pd.DataFrame, list[str]]:
    shapes, kinds = given.features.geometry.to_numpy(), given.get("kind")
    faults = {
        "they are no lines": (shapely.get_dimensions(shapes) != 1) | (shapely.length(shapes) == 0)
    }
    if kinds is not None:
        faults["they are coastlines"] = kinds.astype(str).str.lower().isin(_COASTLINE).to_numpy()
    faults["they have no direction of flow"] = _directions(given).isin(_NO_FLOW).to_numpy()
    if not {"to node", "next reach"} & given.headings.keys():
        faults["they repeat other lines"] = (
            pd.Series(shapely.to_wkb(shapes)).duplicated().to_numpy()
        )
    notes = [
        f"Left out, since {reason}: {some(called(labels[rows]))}."
        for reason, rows in faults.items()
        if rows.any()
    ]
    if (ids := given.get("id")) is not None and ids.nunique() > 1 and not ids.is_unique:
        notes.append(f"{ids.name!r} repeats, so the reaches go by their numbers in the file.")
    if not (kept := ~np.any([*faults.values()], axis=0)).any():
        raise IsoscapeError(f"{given.table.name} has no line of a river. {' '.join(notes)}")
    return replace(given, features=given.features[kept]), labels[kept].reset_index(drop=True), notes


def _stated_flow(
    given: LineLayer, lines: Reaches, labels: pd.DataFrame, metres: float, notes: list[str]
) -> tuple[Flow | None, list[str]]:
    """From the layer's own columns, if they join its lines where those meet; and their roles."""
    doubt = []
    for roles in (("from node", "to node"), ("from node", "next reach"), ("id", "next reach")):
        if not given.headings.keys() >= {*roles}:
            continue
        flow, names = (
            _flow_by(given, *roles),
            " and ".join(repr(given.headings[it]) for it in roles),
        )
        doubt = [f"{names} do not fit the lines, so the flow is read from how those are drawn."]
        if flow is None or flow.outflows.astype(bool).mean() < 0.5:
            continue
        below, above = flow.shares.nonzero()
        apart = ~shapely.dwithin(lines.flat[below], lines.flat[above], metres)
        if not apart.any():
            return flow, [*roles, "divergence"]
        if apart.mean() < _MOST_APART:
            raise IsoscapeError(
                f"{given.table.name}: by {names}, these lines flow into one that is over "
                f"{metres:,g} m away: {some(called(labels.iloc[np.unique(above[apart])]))}. "
                f"Correct or delete those columns, or give a wider {option('gap')}."
            )
    notes += doubt
    return None, []


def _flow_by(given: LineLayer, first: str, second: str) -> Flow | None:
    """None if a line was cut, since its parts all keep the columns of the whole."""
    nodes = pd.factorize(_keys(pd.concat([given.get(first), given.get(second)])))[0]
    count, ids = len(given.features), given.get("id")
    (starts, ends), own = nodes.reshape(2, -1), nodes.max() + 1 + np.arange(count)
    if ids is not None and ids.nunique() > 1:
        lines = pd.DataFrame({"id": ids.to_numpy(), "start": starts}).dropna()
        if lines.duplicated().any():
            return None
    starts = np.where(starts < 0, own, starts)
    ends = np.where((ends < 0) | (ends == starts), own + count, ends)
    arms = given.get("divergence")
    sizes = None if arms is None else np.where(arms == MINOR_ARM, _MINOR_SHARE, 1)
    return Flow.between(starts, ends, sizes)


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
    # A small tree that only divides could run either way.
    has_one_source = len(drawing.turned(True).outlets) == drawing.pieces.max() + 1
    if mouth is None and (has_one_source or wrong.sum() > max(_MOST_WRONG * len(wrong), _FEW)):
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
