"""What flows where among plain lines, which say so only by where they meet and how they run."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
import shapely
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import breadth_first_order, connected_components, dijkstra
from scipy.spatial import KDTree
from shapely.ops import substring

TOUCHING_METRES = 1.0
_FEWER = 3


@dataclass(frozen=True, eq=False)
class Drawing:
    """Single lines on a plane in metres. Each is a part of the user's feature in `owners`.

    `nodes` has a row for the lines' starts and one for their ends, numbered from 0. An outlet
    is joined to a line within `gap` metres, and to its tip if that lies as near to the contact.
    """

    lines: np.ndarray
    owners: np.ndarray
    nodes: np.ndarray
    gap: float

    @classmethod
    def of(cls, shapes: np.ndarray, gap: float) -> Self:
        """Lines are joined where they touch. One that ends on the side of another cuts it there."""
        merged = shapely.line_merge(shapes, directed=True)
        lines, owners = shapely.get_parts(merged, return_index=True)
        tips = shapely.get_coordinates(_tips(lines).ravel())
        pairs = KDTree(tips).query_pairs(TOUCHING_METRES, output_type="ndarray")
        nodes = _groups(pairs.T, len(tips)).reshape(2, -1)
        # A speck whose two ends touch is no loop.
        specks = (nodes[0] == nodes[1]) & (shapely.length(lines) < 10 * TOUCHING_METRES)
        nodes[0, specks] = nodes.max() + 1 + np.arange(specks.sum())
        drawing = cls(lines, owners, nodes, max(gap, TOUCHING_METRES))
        loose = drawing.degrees.min(axis=0) == 0
        return drawing._attached(loose, TOUCHING_METRES, np.arange(len(loose)))

    @property
    def degrees(self) -> np.ndarray:
        """By node, how many lines leave it and how many arrive."""
        return np.array([np.bincount(it, minlength=self.nodes.max() + 1) for it in self.nodes])

    @property
    def pieces(self) -> np.ndarray:
        """Each node's connected piece."""
        return _groups(self.nodes, self.nodes.max() + 1)

    @property
    def outlets(self) -> np.ndarray:
        """The nodes that no line leaves."""
        return np.flatnonzero(self.degrees[0] == 0)

    def runs_upstream(self) -> bool:
        """Whether turning every line leaves far fewer outlets beyond one for each piece."""
        if (outlets := len(self.without_gaps().outlets)) <= _FEWER:
            return False
        turned = self.turned(True).without_gaps()
        pieces = turned.pieces.max() + 1
        return outlets - pieces >= _FEWER * max(len(turned.outlets) - pieces, 1)

    def turned(self, which: np.ndarray | bool) -> Self:
        """With some lines run the other way."""
        lines = np.where(which, shapely.reverse(self.lines), self.lines)
        return replace(self, lines=lines, nodes=np.where(which, self.nodes[::-1], self.nodes))

    def without_gaps(self) -> Self:
        """Each outlet is joined to the nearest other piece, if that lies near enough."""
        joined = self._attached(self.degrees[0] == 0, self.gap, pieces := self.pieces)
        return self if joined.pieces.max() == pieces.max() else joined.without_gaps()

    def wrong_way(self, mouth: shapely.Point | None) -> np.ndarray:
        """The lines that must turn if each piece is to have one outlet. Braids need not.

        The loose end that is nearest to the `mouth`, if one is given, is its piece's outlet.
        """
        (starts, ends), pieces = self.nodes, self.pieces
        sinks = pd.Series(pieces)[self.outlets]
        if sinks.is_unique and mouth is None:
            return np.zeros(len(starts), bool)
        # The fewest lines point away from the outlet that lies the most steps downstream.
        outlets = pd.Series(self._steps_down(pieces))[sinks.index].groupby(sinks).idxmax()
        if mouth is not None:
            is_loose = (self.degrees.sum(axis=0) == 1)[self.nodes]
            metres = shapely.distance(mouth, _tips(self.lines)[is_loose])
            node = self.nodes[is_loose][metres.argmin()]
            outlets[pieces[node]] = node
        costs = np.repeat([1, 1e-9], len(starts))
        graph = sparse.csr_array((costs, (self.nodes.ravel(), self.nodes[::-1].ravel())))
        against = dijkstra(graph, indices=outlets, min_only=True).round()
        return against[ends] > against[starts]

    def _steps_down(self, pieces: np.ndarray) -> np.ndarray:
        """How many lines below the first node of its piece each node lies."""
        (starts, ends), top = self.nodes, len(pieces)
        firsts = np.unique(pieces, return_index=True)[1]
        links = np.append(starts, np.full(len(firsts), top)), np.append(ends, firsts)
        graph = sparse.csr_array((np.ones(len(links[0])), links), (top + 1, top + 1))
        order, before = breadth_first_order(graph, top, directed=False)
        is_down, steps = graph[before[order[1:]], order[1:]] > 0, np.zeros(top + 1, int)
        for node, step in zip(order[1:], np.where(is_down, 1, -1), strict=True):
            steps[node] = steps[before[node]] + step
        return steps[:-1]

    def _attached(self, loose: np.ndarray, metres: float, kin: np.ndarray) -> Self:
        """Join `loose` nodes to the nearest line so near, unless they are of one `kin` already."""
        nodes, first = np.unique(self.nodes, return_index=True)
        nodes, points = nodes[loose[nodes]], _tips(self.lines).ravel()[first[loose[nodes]]]
        at, line = shapely.STRtree(self.lines).query(points, "dwithin", metres)
        near = pd.DataFrame({"node": nodes[at], "line": line, "point": points[at]})
        near = near[(kin[self.nodes[:, line]] != kin[nodes[at]]).all(axis=0)]
        near = near.assign(metres=shapely.distance(near["point"], self.lines[near["line"]]))
        near = near.sort_values("metres", kind="stable").drop_duplicates("node")
        # The nearest contacts come first, and none may close a ring.
        joined = DisjointSet(range(len(kin)))
        pairs = zip(kin[near["node"]], kin[self.nodes[0, near["line"]]], strict=True)
        near = near.loc[[joined.merge(*pair) for pair in pairs]]
        along = shapely.line_locate_point(self.lines[near["line"]], near["point"].to_numpy())
        left = shapely.length(self.lines[near["line"]]) - along
        at_a_tip = np.minimum(along, left) <= self.gap
        tips = self.nodes[(left < along).astype(int), near["line"]][at_a_tip]
        merged = _groups(np.array([near["node"][at_a_tip], tips]), len(loose))
        cuts = near.assign(along=along, node=merged[near["node"]])[~at_a_tip]
        return replace(self, nodes=merged[self.nodes])._cut(cuts.sort_values("along"))

    def _cut(self, cuts: pd.DataFrame) -> Self:
        """At each row's `line`, so far `along` it, where the row's `node` then lies."""
        counts = 1 + np.bincount(cuts["line"], minlength=len(self.lines))
        lines, nodes = self.lines.repeat(counts), self.nodes.repeat(counts, axis=1)
        firsts = counts.cumsum() - counts
        for line, rows in cuts.groupby("line"):
            parts, whole = slice(firsts[line], firsts[line] + counts[line]), self.lines[line]
            spans = pairwise([0, *rows["along"], whole.length])
            # Where two tributaries meet at one point, the part between them is still a line.
            lines[parts] = [substring(whole, start, max(end, start + 1e-3)) for start, end in spans]
            nodes[0, parts][1:] = nodes[1, parts][:-1] = rows["node"]
        return replace(self, lines=lines, owners=self.owners.repeat(counts), nodes=nodes)


def _tips(lines: np.ndarray) -> np.ndarray:
    return shapely.get_point(lines, [[0], [-1]])


def _groups(pairs: np.ndarray, count: int) -> np.ndarray:
    """Number `count` things so that those in each column of `pairs` share a number."""
    links = sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (count, count))
    return connected_components(links, directed=False)[1]
