"""What flows where, and sums over all that lies upstream."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import SuperLU, splu

BLOCK = 4_000_000
"""The most numbers that are summed along the river at once."""


@dataclass(frozen=True, eq=False)
class Flow:
    """`shares[j, i]` is the share of reach i's water that goes straight into reach j."""

    shares: sparse.csr_array

    @classmethod
    def between(cls, starts: np.ndarray, ends: np.ndarray, sizes: np.ndarray | None = None) -> Self:
        """From each reach's two nodes, numbered from 0. A fork divides by its arms' `sizes`."""
        reaches = np.arange(count := len(starts))
        shape = count, max(starts.max(), ends.max()) + 1
        sizes = np.ones(count) if sizes is None else sizes
        taken = sizes / np.bincount(starts, sizes)[starts]
        leaving = sparse.csr_array((taken, (reaches, starts)), shape)
        return cls(leaving @ sparse.csr_array((np.ones(count), (reaches, ends)), shape).T)

    def __len__(self) -> int:
        return self.shares.shape[0]

    @cached_property
    def next_reaches(self) -> np.ndarray:
        """The reach that takes most of each one's water. It means nothing at an outlet."""
        links, found = self.shares.tocoo(), np.zeros(len(self), int)
        order = links.data.argsort(kind="stable")
        found[links.col[order]] = links.row[order]
        return found

    @cached_property
    def outflows(self) -> np.ndarray:
        """Into how many each flows: 0 at an outlet, and more than 1 at a fork."""
        return np.bincount(self.shares.nonzero()[1], minlength=len(self))

    @cached_property
    def pieces(self) -> np.ndarray:
        """Each reach's connected piece, from 0."""
        return connected_components(self.shares, directed=False)[1]

    def looping(self) -> np.ndarray:
        """Whether a reach's water comes back to it."""
        circuits = connected_components(self.shares, connection="strong")[1]
        return (np.bincount(circuits)[circuits] > 1) | (self.shares.diagonal() > 0)

    def gathered(self, local: np.ndarray) -> np.ndarray:
        """What each reach carries, given what enters along each. Columns are summed apart."""
        return self._factors.solve(np.asarray(local, float))

    def arriving(self, reaches: np.ndarray) -> np.ndarray:
        """By reach and column, the share of the reach's water that passes one of `reaches`."""
        marks = np.zeros((len(self), len(reaches)), order="F")
        marks[reaches, np.arange(len(reaches))] = 1
        return self._factors.solve(marks, "T")

    def catchments(self, reaches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Divide the river into parts whose water passes the same ones of some `reaches`.

        Gives each reach's part, and the share of each part's water that passes each of `reaches`.
        """
        goes_on = self.outflows == 1
        goes_on[reaches] = False
        whole = self.shares @ sparse.diags_array(goes_on.astype(float))
        parts = connected_components(whole > 0, directed=False)[1]
        members = np.unique(parts, return_index=True)[1]
        shares = np.hstack(
            [self.arriving(reaches[it])[members] for it in self.blocks(len(reaches))]
        )
        distinct, merged = np.unique(shares.round(9) + 0.0, axis=0, return_inverse=True)
        return merged[parts], distinct.T

    def blocks(self, columns: int) -> list[slice]:
        """So many columns, in slices that are small enough to sum at once."""
        step = BLOCK // len(self) + 1
        return [slice(start, start + step) for start in range(0, columns, step)]

    @cached_property
    def _factors(self) -> SuperLU:
        return splu((sparse.eye_array(len(self)) - self.shares).tocsc(), diag_pivot_thresh=0)
