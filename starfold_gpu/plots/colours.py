"""Colours for findings, so that neighbours differ."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from starfold_gpu.plots.panel import Panel
from starfold_gpu.plots.sampling import places_within
from starfold_gpu.plots.style import PALETTE

ANY_COLOUR = -1
TRIANGULATED = 10_000  # points of a panel
TOUCHING = 0.01  # of a panel's width
# They keep a triangulation defined for points that are few, or in a line.
_CORNERS = np.array(list(itertools.product((-1.0, 2.0), repeat=2)))


def closeness(panels: Iterable[Panel], rows: np.ndarray, labels: np.ndarray) -> Any:
    """A sparse matrix over the findings: how long and how close a border two share in the panels.

    Two are neighbours if a Delaunay triangulation of the members among `rows` joins them.
    """
    from scipy.sparse import csr_array
    from scipy.spatial import Delaunay

    count, rows = labels.max() + 1, rows[labels[rows] >= 0]
    total = csr_array((count, count))
    if count <= len(PALETTE):
        return total
    rows = rows[np.argsort(places_within(labels[rows]), kind="stable")[:TRIANGULATED]]
    for panel in panels:
        seen = rows[panel.in_view[rows]]
        points = np.vstack([panel.shares(panel.points(seen)), _CORNERS])
        starts, ends = Delaunay(points).vertex_neighbor_vertices
        edges = np.array([np.repeat(np.arange(len(points)), np.diff(starts)), ends])
        a, b = edges[:, (edges < len(seen)).all(axis=0)]
        weights = (TOUCHING + np.linalg.norm(points[a] - points[b], axis=1)) ** -2
        total += csr_array((weights, (labels[seen[a]], labels[seen[b]])), (count, count))
    return total


def choose_colours(close: Any, wishes: np.ndarray | None = None) -> np.ndarray:
    """Each finding's place in the palette: one that no neighbour has, or else the farthest has.

    No colour repeats while others are unused. Short of that, a finding gets the one it `wishes`.
    """
    count, choices = close.shape[0], np.arange(len(PALETTE))
    wishes = np.full(count, ANY_COLOUR) if wishes is None else wishes
    colours, uses = np.full(count, ANY_COLOUR), np.zeros(len(PALETTE), int)
    fair_share = math.ceil(count / len(PALETTE))
    for finding in np.argsort(wishes == ANY_COLOUR, kind="stable"):
        own = slice(*close.indptr[finding : finding + 2])
        around = colours[close.indices[own]] - ANY_COLOUR
        clashes = np.bincount(around, close.data[own], len(PALETTE) + 1)[1:]
        best = np.lexsort((uses, choices != wishes[finding], uses >= fair_share, clashes))[0]
        colours[finding] = best
        uses[best] += 1
    return colours
