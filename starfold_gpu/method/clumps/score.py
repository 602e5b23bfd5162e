"""How far the rows in an ellipsoid exceed what a smooth field would put there.

An ellipsoid's nearest rows are its *core*, and the next ones its *shell*. Each guess at the core's
field rows fails somewhere, so the score takes the highest: that of a uniform field, of the copies,
and of the rows' own spacings.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    F64,
    I32,
    I64,
    Array,
    device_function,
    f32,
    f64,
    i32,
    i64,
    kernel,
    sqrt,
)
from starfold_gpu.fitting.primitives.arithmetic import (
    FAR,
    decay,
    first_at_least,
    key_row,
    key_value,
    log,
    make_key,
)
from starfold_gpu.method.clumps.background import COPIES, TINY, Spacings
from starfold_gpu.method.clumps.nearest_rows import NOWHERE

LEAST_SCORE = 7.0  # that is worth testing against copies; most of them reach less
SMALLEST_CORE = 5
SMALLEST_SHELL = 10
SHELL_PER_ROW, SHELL_BEYOND = 3, 40  # a core and its shell have 3 n + 40 rows
CORES = 12  # sizes tried in each ellipsoid
LEAST_CONTRAST = 2.0  # a score counts only what exceeds this many times the field
FEWEST_COUNTED = 6  # background rows; nearer in, their number is taken to go with the volume
# The evidence of an edge that a core needs: little where the copies fit its shell, and up to more
# than chance ever gives where they do not.
LEAST_EDGE, EDGE_PER_MISFIT, MOST_EDGE = 2.5, 3.0, 13.0
# An edge is a score by itself, less what comes of fitting the ellipsoid to the same rows.
OVERFIT, OVERFIT_PER_AXIS = 4.0, 2.0
RUN = 128  # rows of a list that one thread takes


class Lists(NamedTuple):
    """Each ellipsoid's nearest rows, in its own table and in the background."""

    rows: Annotated[I64, "ellipsoid rank"]
    background: Annotated[I64, "ellipsoid background_rank"]


class Cores(NamedTuple):
    """The cores that are tried in each ellipsoid, as its own table shows them."""

    sizes: Annotated[I32, "trial"]
    edges: Annotated[F64, "ellipsoid trial"]
    by_spacing: Annotated[F64, "ellipsoid trial"]  # the field rows that the spacings suggest
    may_score: Annotated[I32, "ellipsoid"]


class RunSums(NamedTuple):
    """Of the `Spacings` in each whole run of `RUN` rows of a list."""

    widths: Annotated[F64, "ellipsoid run"]
    flatness: Annotated[F64, "ellipsoid run"]


class Scores(NamedTuple):
    """Of each ellipsoid's best core."""

    score: Annotated[F64, "ellipsoid"]
    size: Annotated[I32, "ellipsoid"]


@device_function
def _radius(keys: Array, count: int) -> float:
    """Squared, that holds `count` rows."""
    return f64(key_value(keys[count - 1])) + TINY


@device_function
def _within(keys: Array, radius: float) -> int:
    return first_at_least(keys, make_key(f32(radius), 0x7FFFFFFF))


@device_function
def _volume_share(inner: float, outer: float, axes: int) -> float:
    return f64(decay(f32(0.5 * f64(axes) * max(log(outer) - log(inner), 0.0))))


@device_function
def _expected(background: Array, radius: float, axes: int) -> float:
    """The rows that a copy has within a radius."""
    nearest = FEWEST_COUNTED * _volume_share(radius, _radius(background, FEWEST_COUNTED), axes)
    count = f64(_within(background, radius))
    return (count if count >= FEWEST_COUNTED else nearest) / COPIES


@device_function
def _excess(count: float, expected: float) -> float:
    """Poisson's log likelihood ratio, if the count is the larger."""
    if count <= expected:
        return 0.0
    return count * (log(count) - log(expected + TINY)) - count + expected


@device_function
def _binomial(some: float, of: float) -> float:
    """The greatest log likelihood, for 0 < some <= of."""
    return some * log(some / of) + (of - some) * log((of - some) / of + TINY)


@device_function
def _edge(keys: Array, core: int, outer: int) -> float:
    """The log likelihood ratio that the count of rows grows faster far out than just past the core.

    A smooth peak, a heavy tail or a sheet makes it grow as a steady or falling power of the radius.
    """
    halfway = sqrt(_radius(keys, core) * _radius(keys, outer))
    first, last = f64(core), f64(outer)
    middle = f64(max(core, min(_within(keys, halfway), outer - 1)))
    if first * last <= middle * middle:
        return 0.0
    together = _binomial(first + middle, middle + last)
    return _binomial(first, middle) + _binomial(middle, last) - together


@device_function
def _field_and_misfit(
    keys: Array, background: Array, core: int, end: int, axes: int
) -> tuple[float, float]:
    """The core's field rows, from the shell's; and the shell's rows over those of a copy."""
    inner = _radius(keys, core)
    outer = min(_radius(keys, end), _radius(background, background.shape[0]))
    shell, copied = _within(keys, outer) - core, _expected(background, inner, axes)
    if 5 * shell < core:  # too little is left to judge by
        return f64(core), 1.0
    misfit = f64(shell + 1) / (max(_expected(background, outer, axes) - copied, 0.0) + 1.0)
    share = _volume_share(inner, outer, axes)
    return max(copied * misfit, f64(shell + 1) * share / (1.0 - share + TINY)), misfit


@device_function
def _sum_between(values: Array, keys: Array, start: int, stop: int) -> float:
    total = 0.0
    for rank in range(start, stop):
        total += f64(values[key_row(keys[rank])])
    return total


@kernel()
def sum_runs(
    own: int,
    run: int,
    rows: Annotated[I64, "ellipsoid rank"],
    tables: Annotated[I32, "ellipsoid"],
    spacings: Spacings,
    runs: RunSums,
) -> None:
    """First pass of the sums over cores and shells, which spares a thread a long list's gathers."""
    table, start, stop = tables[own], run * RUN, (run + 1) * RUN
    runs.widths[own, run] = _sum_between(spacings.widths[table], rows[own], start, stop)
    runs.flatness[own, run] = _sum_between(spacings.flatness[table], rows[own], start, stop)


@device_function
def _sum(values: Array, by_run: Array, keys: Array, start: int, stop: int) -> float:
    first, last = (start + RUN - 1) // RUN, stop // RUN
    if first >= last:
        return _sum_between(values, keys, start, stop)
    total = _sum_between(values, keys, start, first * RUN)
    for run in range(first, last):
        total += by_run[run]
    return total + _sum_between(values, keys, last * RUN, stop)


@device_function
def _shell_end(keys: Array, core: int) -> int:
    return min(SHELL_PER_ROW * core + SHELL_BEYOND, keys.shape[0])


@device_function
def _core_score(
    cores: Cores, own: int, trial: int, field: float, misfit: float, axes: int
) -> float:
    """It never rises with `field` or `misfit`."""
    count, edge = f64(cores.sizes[trial]), cores.edges[own, trial]
    by_spacing, score = cores.by_spacing[own, trial], edge - OVERFIT - OVERFIT_PER_AXIS * f64(axes)
    needed = min(LEAST_EDGE + EDGE_PER_MISFIT * log(max(misfit, 1.0)), MOST_EDGE)
    if edge >= needed and count >= LEAST_CONTRAST * by_spacing:
        score = max(score, _excess(count, max(LEAST_CONTRAST * field, by_spacing)))
    return score


def core_sizes(fitted: int, listed: int) -> np.ndarray:
    """Ascending, from 0.6 to 1.7 times the rows that the ellipsoid was fitted to."""
    largest = min(17 * fitted // 10, listed - SMALLEST_SHELL)
    smallest = min(max(3 * fitted // 5, SMALLEST_CORE), largest)
    return np.unique(smallest + (largest - smallest) * np.arange(CORES) // (CORES - 1))


@kernel()
def measure_cores(
    _: int,
    own: int,
    rows: Annotated[I64, "ellipsoid rank"],
    tables: Annotated[I32, "ellipsoid"],
    spacings: Spacings,
    runs: RunSums,
    axes: int,
    cores: Cores,
) -> None:
    """What each core shows without the background, and whether that could make a candidate."""
    keys, widths, flatness = rows[own], spacings.widths[tables[own]], spacings.flatness[tables[own]]
    listed, highest = keys.shape[0], 0.0
    core, end, core_width, shell_width, shell_flatness = 0, 0, 0.0, 0.0, 0.0
    for trial in range(cores.sizes.shape[0]):
        larger = i64(cores.sizes[trial])
        further = _shell_end(keys, larger)
        moved = _sum(widths, runs.widths[own], keys, core, larger)
        core_width += moved
        shell_width += _sum(widths, runs.widths[own], keys, end, further) - moved
        moved = _sum(flatness, runs.flatness[own], keys, core, larger)
        shell_flatness += _sum(flatness, runs.flatness[own], keys, end, further) - moved
        core, end, count = larger, further, f64(larger)
        closer = max(shell_width / f64(end - core) - core_width / count, 0.0)
        dimension = min(f64(end - core) / max(shell_flatness, TINY), f64(axes))
        cores.by_spacing[own, trial] = count * f64(decay(f32(dimension * closer)))
        halfway = (core + listed) >> 1
        cores.edges[own, trial] = max(_edge(keys, core, listed), _edge(keys, core, halfway))
        highest = max(highest, _core_score(cores, own, trial, 0.0, 1.0, axes))
    cores.may_score[own] = i32(highest >= LEAST_SCORE)


def find_cores(
    engine: Engine, spacings: Spacings, axes: int, tables: Any, rows: Any, sizes: np.ndarray
) -> Cores:
    """Those of each size, in each ellipsoid's list of `rows`."""
    count, listed = rows.shape
    grid = count, min(SHELL_PER_ROW * int(sizes[-1]) + SHELL_BEYOND, listed) // RUN
    runs = RunSums(*(engine.empty(grid, np.float64) for _ in spacings))
    engine.launch(sum_runs, grid, rows, tables, spacings, runs)
    edges, by_spacing = (engine.empty((count, len(sizes)), np.float64) for _ in range(2))
    may_score = engine.empty((count,), np.int32)
    cores = Cores(engine.upload(sizes, np.int32), edges, by_spacing, may_score)
    engine.launch(measure_cores, (1, count), rows, tables, spacings, runs, axes, cores)
    return cores


@kernel()
def score_cores(_: int, own: int, lists: Lists, cores: Cores, axes: int, scores: Scores) -> None:
    """The best core's score and size, or 0 where none can reach `LEAST_SCORE`."""
    keys, best, best_core = lists.rows[own], 0.0, 0
    for trial in range(cores.sizes.shape[0] * i64(cores.may_score[own])):
        core = i64(cores.sizes[trial])
        end = _shell_end(keys, core)
        field, misfit = _field_and_misfit(keys, lists.background[own], core, end, axes)
        score = _core_score(cores, own, trial, field, misfit, axes)
        if score > best:
            best, best_core = score, core
    scores.score[own] = best
    scores.size[own] = best_core


def background_for_promise(largest_core: int) -> int:
    """With this many background rows in it a core has no promise, so no more need be listed."""
    return max(math.ceil(COPIES * largest_core / LEAST_CONTRAST), FEWEST_COUNTED)


@kernel()
def limit_background(
    _: int,
    own: int,
    rows: Annotated[I64, "ellipsoid rank"],
    cores: Cores,
    for_score: Annotated[F32, "ellipsoid"],
    for_promise: Annotated[F32, "ellipsoid"],
) -> None:
    """The squared radii in which the background is wanted. A promise looks only at the cores."""
    largest = cores.sizes[cores.sizes.shape[0] - 1]
    for_score[own] = FAR if cores.may_score[own] != 0 else NOWHERE
    for_promise[own] = f32(_radius(rows[own], largest))


@kernel()
def measure_promise(
    _: int, own: int, lists: Lists, cores: Cores, axes: int, promise: Annotated[F32, "ellipsoid"]
) -> None:
    """The greatest excess of a core over the copies alone."""
    best = 0.0
    for trial in range(cores.sizes.shape[0]):
        core = i64(cores.sizes[trial])
        copied = _expected(lists.background[own], _radius(lists.rows[own], core), axes)
        best = max(best, _excess(f64(core), LEAST_CONTRAST * copied))
    promise[own] = f32(best)
