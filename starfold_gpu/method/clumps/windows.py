"""Gaussians over *windows*, which are lists of a table's rows, for many windows at once.

The lists lie end to end, each in whole strips. A place in them is a *slot*. The lanes hold the
slots of a strip, and work through a *chunk* of one window, so that sums have a fixed order.
"""

import copy
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F64,
    I32,
    I64,
    Array,
    Kernel,
    Lanes,
    device_function,
    each_lane,
    fma,
    i64,
    kernel,
    load,
    round_up,
    scratch,
    sqrt,
    store,
    unrolled,
)
from starfold_gpu.fitting.primitives.algebra import split
from starfold_gpu.fitting.primitives.arithmetic import exp, gather
from starfold_gpu.method.clumps.measurements import Measurements
from starfold_gpu.method.clumps.profiles import Gaussian, Residuals
from starfold_gpu.method.execution.budget import CLUMP_COLUMNS

STRIP, CHUNK = 16, 512  # slots
_MOST_PAIRS = CLUMP_COLUMNS**2
_MOST_TERMS = 2 + CLUMP_COLUMNS * (CLUMP_COLUMNS + 2)
_TURN = 2 * np.pi


class Slots(NamedTuple):
    """Those that fill up a window's last strip repeat its last row."""

    rows: Annotated[I32, "slot"]
    points: Annotated[F64, f"strip axis lane={STRIP}"]
    errors: Annotated[F64, "error"]  # the table's `error_terms`, row after row
    terms: int  # of each row there


class Chunks(NamedTuple):
    """Of some of the windows."""

    windows: Annotated[I32, "chunk"]  # counted among those alone
    spans: Annotated[I64, "chunk end=2"]  # of strips
    firsts: Annotated[I64, "window_or_end"]  # each window's first chunk


class Models(NamedTuple):
    centres: Annotated[F64, "part window axis"]
    scatters: Annotated[F64, "part window axis axis"]


@kernel()
def gather_points(strip: int, lane: int, table: Annotated[F64, "row axis"], slots: Slots) -> None:
    """Copy each slot's point, so that a strip's values in one column lie together."""
    for axis in range(table.shape[1]):
        slots.points[strip, axis, lane] = table[slots.rows[strip * STRIP + lane], axis]


@device_function
def _invert(matrix: Array, axes: int) -> Lanes:
    """In place, by Gauss-Jordan: a scatter needs no pivoting. Returns det(2 pi matrix)."""
    determinant = each_lane(1.0)
    for step in range(axes):
        pivot = matrix[step * axes + step]
        determinant, reciprocal = determinant * pivot * _TURN, 1.0 / pivot
        matrix[step * axes + step] = each_lane(1.0)
        for column in range(axes):
            matrix[step * axes + column] = matrix[step * axes + column] * reciprocal
        for row in range(axes):
            if row != step:
                factor = 0.0 - matrix[row * axes + step]
                matrix[row * axes + step] = each_lane(0.0)
                for column in range(axes):
                    place = row * axes + column
                    matrix[place] = fma(factor, matrix[step * axes + column], matrix[place])
    return max(determinant, 0.0 - determinant)


@device_function
def _find_precision(precision: Array, scatter: Array, slots: Slots, slot: int) -> Lanes:
    """The inverse of the scatter plus each row's errors. Returns the Gaussian's peak density."""
    axes = scatter.shape[0]
    for row in range(axes):
        for column in range(axes):
            precision[row * axes + column] = each_lane(scatter[row, column])
    first = i64(load(slots.rows, slot)) * slots.terms
    for term in range(slots.terms):
        place = term * (axes + 1) if slots.terms == axes else term
        precision[place] = precision[place] + gather(slots.errors, first + term)
    return 1.0 / sqrt(_invert(precision, axes))


@device_function
def _find_pulls(pulls: Array, precision: Array, centre: Array, points: Array, lane: int) -> Lanes:
    """pulls = precision (point - centre). Returns the squared Mahalanobis distance."""
    axes, square = centre.shape[0], each_lane(0.0)
    offsets = scratch(CLUMP_COLUMNS, square)
    for axis in range(axes):
        offsets[axis] = load(points[axis], lane) - centre[axis]
    for axis in range(axes):
        pull = each_lane(0.0)
        for other in range(axes):
            pull = fma(precision[axis * axes + other], offsets[other], pull)
        pulls[axis] = pull
        square = fma(pull, offsets[axis], square)
    return square


@kernel(lanes=STRIP)
def evaluate_gaussians(
    part: int,
    item: int,
    slots: Slots,
    chunks: Chunks,
    models: Models,
    counts: Annotated[F64, "part window"],
    log_factors: Annotated[F64, "slot"],
    densities: Annotated[F64, "part slot"],
) -> None:
    """densities = count * exp(log_factor) * N(point | centre, scatter + the row's errors)."""
    chunk, lane, peak = item // STRIP, item & (STRIP - 1), each_lane(0.0)
    window, start = chunks.windows[chunk], chunks.spans[chunk, 0]
    precision, pulls = scratch(_MOST_PAIRS, peak), scratch(CLUMP_COLUMNS, peak)
    for strip in range(start, chunks.spans[chunk, 1]):
        slot, points = strip * STRIP + lane, slots.points[strip]
        if strip == start or slots.terms > 0:
            peak = _find_precision(precision, models.scatters[part, window], slots, slot)
        square = _find_pulls(pulls, precision, models.centres[part, window], points, lane)
        falloff = exp(load(log_factors, slot) - 0.5 * square)
        store(densities[part], slot, counts[part, window] * peak * falloff)


@kernel(lanes=STRIP)
def sum_residuals(
    part: int,
    item: int,
    slots: Slots,
    chunks: Chunks,
    models: Models,
    weights: Annotated[F64, "part slot"],
    sums: Annotated[F64, f"part chunk term lane={STRIP}"],
) -> None:
    """Each lane's sums of w, w^2, w pull, and by pairs of axes w pull pull^T and w precision."""
    chunk, lane, zero = item // STRIP, item & (STRIP - 1), each_lane(0.0)
    window, start, axes = chunks.windows[chunk], chunks.spans[chunk, 0], slots.points.shape[1]
    precision, pulls = scratch(_MOST_PAIRS, zero), scratch(CLUMP_COLUMNS, zero)
    totals = scratch(_MOST_TERMS, zero)
    for term in range(sums.shape[2]):
        totals[term] = zero
    for strip in range(start, chunks.spans[chunk, 1]):
        slot = strip * STRIP + lane
        _find_precision(precision, models.scatters[part, window], slots, slot)
        _find_pulls(pulls, precision, models.centres[part, window], slots.points[strip], lane)
        weight, pair = load(weights[part], slot), 2 + axes
        totals[0] = totals[0] + weight
        totals[1] = fma(weight, weight, totals[1])
        for axis in range(axes):
            weighted = weight * pulls[axis]
            totals[2 + axis] = totals[2 + axis] + weighted
            for other in range(axis + 1):
                totals[pair] = fma(weighted, pulls[other], totals[pair])
                totals[pair + 1] = fma(weight, precision[axis * axes + other], totals[pair + 1])
                pair += 2
    for term in range(sums.shape[2]):
        store(sums[part, chunk, term], lane, totals[term])


@kernel(lanes=STRIP, fixed_axes="axis")
def sum_offsets(
    part: int,
    item: int,
    slots: Slots,
    chunks: Chunks,
    centres: Annotated[F64, "part window axis"],
    weights: Annotated[F64, "part slot"],
    sums: Annotated[F64, f"part chunk term lane={STRIP}"],
) -> None:
    """Each lane's sums of w, w^2, w offset, and by pairs of axes w offset offset^T."""
    chunk, lane, zero = item // STRIP, item & (STRIP - 1), each_lane(0.0)
    centre, axes = centres[part, chunks.windows[chunk]], slots.points.shape[1]
    offsets, totals = scratch(CLUMP_COLUMNS, zero), scratch(_MOST_TERMS, zero)
    terms = 2 + axes * (axes + 3) // 2
    for term in unrolled(terms):
        totals[term] = zero
    for strip in range(chunks.spans[chunk, 0], chunks.spans[chunk, 1]):
        weight, pair = load(weights[part], strip * STRIP + lane), 2 + axes
        totals[0] = totals[0] + weight
        totals[1] = fma(weight, weight, totals[1])
        for axis in unrolled(axes):
            offsets[axis] = load(slots.points[strip, axis], lane) - centre[axis]
            weighted = weight * offsets[axis]
            totals[2 + axis] = totals[2 + axis] + weighted
            for other in unrolled(axis + 1):
                totals[pair] = fma(weighted, offsets[other], totals[pair])
                pair += 1
    for term in unrolled(terms):
        store(sums[part, chunk, term], lane, totals[term])


@kernel()
def add_chunks(
    part: int,
    item: int,
    chunks: Chunks,
    sums: Annotated[F64, f"part chunk term lane={STRIP}"],
    totals: Annotated[F64, "part window term"],
) -> None:
    """Second pass of that reduction: the sum over a window's chunks, and their lanes."""
    window, term = split(item, sums.shape[2])
    total = 0.0
    for chunk in range(chunks.firsts[window], chunks.firsts[window + 1]):
        of_chunk = 0.0
        for lane in range(STRIP):
            of_chunk += sums[part, chunk, term, lane]
        total += of_chunk
    totals[part, window, term] = total


class DeviceTable(NamedTuple):
    on_host: np.ndarray
    points: Any
    errors: Any  # as in `Slots`
    variances: np.ndarray  # of the errors, on the host: (row, column), or with no column

    @classmethod
    def of(cls, engine: Engine, table: Measurements) -> Self:
        points, terms, axes = table.points, table.error_terms(), table.points.shape[1]
        variances = terms[:, :: axes + 1] if terms.shape[1] > axes else terms
        return cls(
            points, engine.upload(points, "f8"), engine.upload(terms.ravel(), "f8"), variances
        )


class Windows:
    """Gaussians given to its methods have the leading axes (part, chosen window)."""

    def __init__(self, engine: Engine, table: DeviceTable, lists: Sequence[np.ndarray]) -> None:
        self._engine, self._lengths = engine, np.array([len(own) for own in lists])
        self._starts = np.cumsum([0, *(round_up(len(own), STRIP) for own in lists)])
        self.size, (rows, self._axes) = int(self._starts[-1]), table.points.shape
        listed = [np.pad(own, (0, -len(own) % STRIP), "edge") for own in lists]
        self.slots = Slots(
            rows=engine.upload(np.concatenate(listed, dtype=np.int32), np.int32),
            points=engine.empty((self.size // STRIP, self._axes, STRIP), np.float64),
            errors=table.errors,
            terms=table.errors.shape[0] // rows,
        )
        engine.launch(gather_points, (self.size // STRIP, STRIP), table.points, self.slots)

    def upload(self, values: Sequence[np.ndarray], filler: float) -> Any:
        """From an array for each window, to one with a value in each slot."""
        joined = np.full(self.size, filler, np.float64)
        for start, own in zip(self._starts, values, strict=False):
            joined[start : start + len(own)] = own
        return self._engine.upload(joined, np.float64)

    def download(self, values: Any) -> list[np.ndarray]:
        joined, spans = (
            self._engine.download(values),
            zip(self._starts, self._lengths, strict=False),
        )
        return [joined[start : start + length] for start, length in spans]

    def choose(self, windows: np.ndarray) -> Chunks:
        counts = -(-self._lengths[windows] // CHUNK)
        owners, firsts = np.repeat(np.arange(len(windows)), counts), np.append(0, counts.cumsum())
        starts = self._starts[windows][owners] + CHUNK * (np.arange(len(owners)) - firsts[owners])
        stops = np.minimum(starts + CHUNK, self._starts[windows + 1][owners])
        fields = owners, np.column_stack([starts, stops]) // STRIP, firsts
        return Chunks(*map(self._engine.upload, fields, ("i4", "i8", "i8")))

    def launch(self, kernel: Kernel, parts: int, chunks: Chunks, *arguments: Any) -> None:
        grid = parts, chunks.windows.shape[0] * STRIP
        self._engine.launch(kernel, grid, self.slots, chunks, *arguments)

    def without_errors(self) -> Self:
        plain = copy.copy(self)
        plain.slots = self.slots._replace(terms=0)
        return plain

    def evaluate(
        self, chunks: Chunks, models: Gaussian, counts: np.ndarray, log_factors: Any, out: Any
    ) -> None:
        scales = self._engine.upload(counts, np.float64), log_factors
        self.launch(evaluate_gaussians, len(counts), chunks, self._models(models), *scales, out)

    def residuals(self, chunks: Chunks, models: Gaussian, weights: Any) -> Residuals:
        if self.slots.terms:
            arguments = chunks, self._models(models), weights
            return Residuals(*self._reduce(sum_residuals, *arguments, matrices=2))
        # With no errors every row has one precision, which can wait until after the sums.
        found, precision = (
            self.offsets(chunks, models.centre, weights),
            np.linalg.inv(models.scatter),
        )
        return found._replace(
            pull=np.matvec(precision, found.pull),
            squared_pull=precision @ found.squared_pull @ precision,
            precision=precision,
        )

    def offsets(self, chunks: Chunks, centres: np.ndarray, weights: Any) -> Residuals:
        """With a precision of 1, a pull is just the offset."""
        arguments = chunks, self._engine.upload(centres, np.float64), weights
        fields = *self._reduce(sum_offsets, *arguments, matrices=1), np.eye(self._axes)
        return Residuals._make(fields)

    def _reduce(
        self, kernel: Kernel, chunks: Chunks, models: Any, weights: Any, matrices: int
    ) -> Any:
        """The kernel's sums of w and w^2, and its mean vector and symmetric matrices."""
        engine, axes = self._engine, self._axes
        parts, count = weights.shape[0], chunks.firsts.shape[0] - 1
        terms = 2 + axes + matrices * axes * (axes + 1) // 2
        sums = engine.empty((parts, chunks.windows.shape[0], terms, STRIP), np.float64)
        totals = engine.empty((parts, count, terms), np.float64)
        self.launch(kernel, parts, chunks, models, weights, sums)
        engine.launch(add_chunks, (parts, count * terms), chunks, sums, totals)
        found = engine.download(totals)
        means, low, high = found / found[..., :1], *np.sort(np.indices((axes, axes)), axis=0)
        pairs = 2 + axes + matrices * (high * (high + 1) // 2 + low)
        by_pair = (means[..., pairs + matrix] for matrix in range(matrices))
        return found[..., 0], found[..., 1], means[..., 2 : 2 + axes], *by_pair

    def _models(self, models: Gaussian) -> Models:
        return Models(*(self._engine.upload(own, np.float64) for own in models))
