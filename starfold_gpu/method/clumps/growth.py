"""The search: an ellipsoid starts at each peak over the background, and grows while it promises."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    I64,
    atomic_add,
    atomic_min,
    f32,
    i64,
    kernel,
)
from starfold_gpu.fitting.primitives.arithmetic import (
    FAR,
    NO_KEY,
    key_row,
    make_key,
)
from starfold_gpu.method.clumps.background import Background, Indexed
from starfold_gpu.method.clumps.ellipsoids import Ellipsoids, Metrics, find_metrics
from starfold_gpu.method.clumps.nearest_rows import Reach, nearest_rows
from starfold_gpu.method.clumps.peaks import find_peaks
from starfold_gpu.method.clumps.refitting import Earlier, guess_radii, refit
from starfold_gpu.method.clumps.score import (
    FEWEST_COUNTED,
    RUN,
    Lists,
    Scores,
    background_for_promise,
    core_sizes,
    find_cores,
    limit_background,
    measure_promise,
    score_cores,
)

FIRST_SIZE = 8  # rows that an ellipsoid is first fitted to; each round adds half
LISTED_PER_ROW, LISTED_BEYOND = 8, 24  # the nearest rows that one fitted to n looks at: 8 n + 24
LEAST_PROMISE = 4.0
OWN_SHARE = 0.3  # of its rows, that an ellipsoid must keep from more promising ones
# A clump that is most of a table shapes the copies too, and promises nothing. So the ellipsoid at
# the densest row grows to this size regardless.
ALWAYS_TO = 1000


class Round(NamedTuple):
    """The ellipsoids of one size, with their best cores. `keys` stays on the device."""

    tables: np.ndarray
    scores: np.ndarray
    sizes: np.ndarray
    keys: Any


@kernel()
def start_ellipsoids(
    _: int,
    own: int,
    points: Annotated[F32, "table row axis"],
    neighbours: Annotated[I64, "table row rank"],
    rows: Annotated[I32, "table place"],
    places: Annotated[I32, "ellipsoid"],
    balls: Ellipsoids,
    keys: Annotated[I64, "ellipsoid fitted"],
) -> None:
    """A unit ball at each starting row, with that row and its neighbours as its list."""
    table = balls.tables[own]
    start = rows[table, places[own]]
    keys[own, 0] = start
    for rank in range(1, keys.shape[1]):
        keys[own, rank] = neighbours[table, start, rank - 1]
    for axis in range(points.shape[2]):
        balls.centres[own, axis] = points[table, start, axis]
        balls.covariances[own, axis, axis] = 1.0


class Claims(NamedTuple):
    """Each row goes to the most promising ellipsoid that was fitted to it."""

    tables: Annotated[I32, "ellipsoid"]
    keys: Annotated[I64, "ellipsoid rank"]
    promise: Annotated[F32, "ellipsoid"]
    owners: Annotated[I64, "table row"]
    size: int


@kernel()
def claim_rows(own: int, run: int, claims: Claims) -> None:
    """Each row keeps the least key of (1 / (1 + promise), ellipsoid) among those fitted to it."""
    owners = claims.owners[claims.tables[own]]
    claim = make_key(f32(1) / (f32(1) + claims.promise[own]), own)
    for rank in range(run * RUN, min((run + 1) * RUN, claims.size)):
        atomic_min(owners, key_row(claims.keys[own, rank]), claim)


@kernel()
def count_claims(own: int, run: int, claims: Claims, counts: Annotated[I64, "ellipsoid"]) -> None:
    """How many of the rows that an ellipsoid was fitted to have gone to it."""
    owners, count = claims.owners[claims.tables[own]], 0
    for rank in range(run * RUN, min((run + 1) * RUN, claims.size)):
        count += i64(key_row(owners[key_row(claims.keys[own, rank])]) == own)
    atomic_add(counts, own, count)


def _blank(engine: Engine, tables: np.ndarray, axes: int) -> Ellipsoids:
    centres = engine.empty((len(tables), axes), np.float32)
    covariances = engine.full((len(tables), axes, axes), 0, np.float64)
    return Ellipsoids(engine.upload(tables, np.int32), centres, covariances)


def _score(
    engine: Engine,
    indexed: Indexed,
    background: Background,
    ellipsoids: Ellipsoids,
    metrics: Metrics,
    radii: Any,
    size: int,
) -> tuple[Any, Scores, Any]:
    """Each ellipsoid's nearest rows, its best core, and its promise."""
    (count, axes), listed = ellipsoids.centres.shape, LISTED_PER_ROW * size + LISTED_BEYOND
    reach = Reach(radii, listed)
    rows = nearest_rows(engine, indexed.wide_trees, ellipsoids, metrics, listed, reach)
    sizes, grid = core_sizes(size, rows.shape[1]), (1, count)
    cores = find_cores(engine, indexed.spacings, axes, ellipsoids.tables, rows, sizes)

    # Few can score, and the others need only a short list of the background.
    for_score, for_promise = (engine.empty((count,), np.float32) for _ in range(2))
    engine.launch(limit_background, grid, rows, cores, for_score, for_promise)
    in_background = partial(nearest_rows, engine, background.wide_trees, ellipsoids, metrics)
    scores = Scores(engine.empty((count,), np.float64), engine.empty((count,), np.int32))
    lists = Lists(rows, in_background(listed, Reach(for_score, listed)))
    engine.launch(score_cores, grid, lists, cores, axes, scores)
    promise = engine.empty((count,), np.float32)
    most = background_for_promise(int(sizes[-1]))
    lists = Lists(rows, in_background(most, Reach(for_promise, FEWEST_COUNTED)))
    engine.launch(measure_promise, grid, lists, cores, axes, promise)
    return rows, scores, promise


def _own_shares(engine: Engine, claims: Claims) -> np.ndarray:
    counts = engine.full(claims.tables.shape, 0, np.int64)
    grid = counts.shape[0], -(-claims.size // RUN)
    engine.launch(claim_rows, grid, claims)
    engine.launch(count_claims, grid, claims, counts)
    return engine.download(counts) / claims.size


def grow(
    engine: Engine, indexed: Indexed, background: Background, largest: float = np.inf
) -> Iterator[Round]:
    """Search a batch of tables, each as if it were alone, fitting to `largest` rows at most."""
    points, (_, rows, axes) = indexed.points, indexed.points.shape
    tables, places, densest = find_peaks(engine, indexed, background)
    ellipsoids = _blank(engine, tables, axes)
    keys = engine.empty((len(tables), FIRST_SIZE), np.int64)
    first = (
        indexed.neighbours,
        indexed.trees.rows,
        engine.upload(places, np.int32),
        ellipsoids,
        keys,
    )
    engine.launch(start_ellipsoids, (1, len(tables)), points, *first)
    metrics, owners = find_metrics(engine, ellipsoids), engine.empty(points.shape[:2], np.int64)
    kept, size = np.arange(len(tables)), FIRST_SIZE
    while len(kept) and size < rows and size <= largest:
        survivors = engine.upload(kept, np.int32)
        earlier = Earlier(ellipsoids.covariances, metrics.whiteners, keys, survivors)
        tables, densest = tables[kept], densest[kept]
        ellipsoids = _blank(engine, tables, axes)
        refit(engine, points, earlier, size, ellipsoids)
        metrics = find_metrics(engine, ellipsoids)
        radii = engine.full((len(kept),), float(FAR), np.float32)
        if size > FIRST_SIZE:  # the first list is too short to tell
            engine.launch(guess_radii, (1, len(kept)), earlier, metrics, radii)
        keys, scores, promise = _score(
            engine, indexed, background, ellipsoids, metrics, radii, size
        )
        score, sizes = map(engine.download, scores)
        yield Round(tables, score, sizes, keys)
        owners.fill(NO_KEY)
        shares = _own_shares(engine, Claims(ellipsoids.tables, keys, promise, owners, size))
        goes_on = (engine.download(promise) > LEAST_PROMISE) & (shares > OWN_SHARE)
        kept = np.flatnonzero(goes_on | (densest & (size < ALWAYS_TO)))
        size = 3 * size // 2
