"""The table's high-scoring cores, and the choice among those that overlap."""

from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.method.clumps.background import Background, Indexed, index_tables
from starfold_gpu.method.clumps.growth import grow
from starfold_gpu.method.clumps.nearest_rows import rows_of
from starfold_gpu.method.clumps.profiles import Gaussian, moments
from starfold_gpu.method.clumps.score import LEAST_SCORE
from starfold_gpu.method.clumps.shapes import are_near

FEWEST_ROWS = 50  # that can be searched
OUTSKIRTS, OUTSKIRTS_BEYOND = 1.5, 30  # a core of n rows and its outskirts have 1.5 n + 30
MADE_OF = 0.7  # a core with this share of its rows in smaller ones is only their sum
DOMINANT = 0.1  # of the table's rows
RIVAL = 0.2  # of the best score. A large core with less may be the field's own bulk
HIDDEN = 2  # a core hides no clump with over this many times its rows
KNOT = 0.2  # a core with less than this share of another's rows is no rival to it


class Candidate(NamedTuple):
    score: float
    rows: np.ndarray
    with_outskirts: np.ndarray


def find_candidates(
    engine: Engine, indexed: Indexed, background: Background, largest: float = np.inf
) -> list[Candidate]:
    found = []
    for _, scores, sizes, on_device in grow(engine, indexed, background, largest):
        for own in np.flatnonzero(scores >= LEAST_SCORE).tolist():
            keys = on_device[own : own + 1].reshape(-1)
            rows = rows_of(engine.download(keys[: int(OUTSKIRTS * sizes[own]) + OUTSKIRTS_BEYOND]))
            found.append(Candidate(float(scores[own]), rows[: sizes[own]], rows))
    return found


def without_repeats(candidates: list[Candidate], rows: int) -> list[Candidate]:
    """From the smallest up, a candidate replaces those within it if it outscores them together."""
    owners, kept = np.full(rows, -1), dict[int, Candidate]()
    for number, own in enumerate(sorted(candidates, key=lambda own: len(own.rows))):
        shared = zip(*np.unique(owners[own.rows], return_counts=True), strict=True)
        within = {i: kept[i] for i, count in shared if i in kept and 2 * count > len(kept[i].rows)}
        held = sum(len(other.rows) for other in within.values())
        only_a_sum = len(within) > 1 and held > MADE_OF * len(own.rows)
        within = {i: other for i, other in within.items() if len(other.rows) > KNOT * len(own.rows)}
        if own.score > sum(other.score for other in within.values()) and not only_a_sum:
            for replaced in within:
                del kept[replaced]
            kept[number], owners[own.rows] = own, number
    return sorted(kept.values(), key=lambda own: -own.score)


def in_any(lists: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """For each of a table's rows, whether one of the lists has it."""
    found = np.zeros(rows, bool)
    for own in lists:
        found[own] = True
    return found


def _search_among(
    engine: Engine,
    points: np.ndarray,
    rows: np.ndarray,
    background: Background,
    largest: float = np.inf,
) -> list[Candidate]:
    indexed = index_tables(engine, engine.upload(points[None, rows], np.float32))
    found = find_candidates(engine, indexed, background, largest)
    return [Candidate(score, rows[core], rows[wider]) for score, core, wider in found]


def check_beside_dominant(
    engine: Engine, points: np.ndarray, background: Background, known: list[Candidate]
) -> tuple[list[Candidate], Background]:
    """A core with much of the table in it distorts the copies, and the field stands out from them.

    So other candidates must show again among the other rows, against a background made of those.
    """
    count = len(points)
    cores = without_repeats(known, count)
    large = [own for own in cores if len(own.rows) > DOMINANT * count]
    rivals = [own for own in large if own.score > RIVAL * cores[0].score]
    set_aside = rivals if len(rivals) == len(large) else [cores[0], *rivals]
    dominant = in_any((own.rows for own in set_aside), count)
    rest = np.flatnonzero(~dominant)
    if not FEWEST_ROWS <= len(rest) < count:
        return known, background
    background = Background(engine, points[rest], background.seeds)
    again = _search_among(engine, points, rest, background)
    confirmed = dominant | in_any((own.rows for own in again), count)
    return [own for own in known if confirmed[own.rows].mean() > 0.5], background


def without_rims(
    found: list[Candidate], known: list[Candidate], points: np.ndarray
) -> list[Candidate]:
    """A rim lies in a known core's outskirts and near its centre. A neighbour stands apart."""
    hosts = np.full(len(points), -1)
    for host in reversed(range(len(known))):
        hosts[known[host].with_outskirts] = host

    def extent(own: Candidate) -> Gaussian:
        return moments(points.take(own.rows, 0), np.ones(len(own.rows)))

    of_host = cache(lambda host: extent(known[host]))

    def is_rim(own: Candidate) -> bool:
        around = hosts[own.rows]
        around = around[around >= 0]
        if 2 * len(around) < len(own.rows):
            return False
        return any(map(partial(are_near, extent(own)), map(of_host, np.unique(around))))

    return [own for own in found if not is_rim(own)]


def find_overshadowed(
    engine: Engine, points: np.ndarray, background: Background, known: list[Candidate]
) -> list[Candidate]:
    """Search again without the known cores: one in a small clump's shell passes for its field."""
    distinct = without_repeats(known, len(points))
    rest = np.flatnonzero(~in_any((own.rows for own in distinct), len(points)))
    if len(rest) < FEWEST_ROWS:
        return []
    largest = HIDDEN * max((len(own.rows) for own in distinct), default=0)
    again = _search_among(engine, points, rest, background, largest)
    return without_rims(again, distinct, points)
