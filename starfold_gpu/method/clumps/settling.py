"""Expectation and maximisation for all the components of the mixture, each in its own window."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F64,
    I64,
    any_lane,
    atomic_add,
    i64,
    kernel,
    load,
    store,
)
from starfold_gpu.fitting.primitives.arithmetic import exp, first_at_least, gather, key_row
from starfold_gpu.method.clumps.profiles import Gaussian, Profile, tapered_field
from starfold_gpu.method.clumps.shapes import FEWEST_MEMBERS
from starfold_gpu.method.clumps.windows import STRIP, Chunks, DeviceTable, Slots, Windows

STEPS = 30  # at most
SETTLED = 2e-3  # the largest change in a probability
SPARSEST = 1e-200
NEVER = 1e4  # so that exp(-NEVER) is 0


@dataclass
class Component:
    source: int  # the candidate that it came from
    count: float
    profile: Profile
    extent: Gaussian  # the moments of its rows as measured, errors and all


@dataclass
class Windowed:
    """A component with its window, and its probability at each row there."""

    component: Component
    first_count: float
    rows: np.ndarray
    taper: Gaussian
    depths: np.ndarray  # half of each row's squared distance in the taper
    probability: np.ndarray


class Shares(NamedTuple):
    """How the rows are shared between the components and the field."""

    densities: Annotated[F64, "part=2 slot"]  # of a component's core and its halo
    weights: Annotated[F64, "part=2 slot"]  # their probabilities
    probability: Annotated[F64, "one=1 slot"]
    field: Annotated[F64, "one=1 slot"]  # first its tapered weights, and then its density
    all_clumps: Annotated[F64, "row"]  # the density of all components
    membership: Annotated[F64, "row"]  # the sum of their probabilities


class ByRow(NamedTuple):
    keys: Annotated[I64, "slot"]  # (row, slot), ascending
    firsts: Annotated[I64, "row_or_end"]


@kernel()
def key_slots(_: int, slot: int, slots: Slots, by_row: ByRow) -> None:
    """Keys whose sort lists each row's slots."""
    by_row.keys[slot] = (i64(slots.rows[slot]) << 32) | slot


@kernel()
def index_slots(_: int, row: int, by_row: ByRow) -> None:
    """The CSR offsets of those lists."""
    by_row.firsts[row] = first_at_least(by_row.keys, row << 32)


@kernel()
def sum_by_row(
    _: int,
    row: int,
    by_row: ByRow,
    values: Annotated[F64, "part slot"],
    totals: Annotated[F64, "row"],
) -> None:
    """totals[row] = the sum of the values in its slots."""
    total = 0.0
    for place in range(by_row.firsts[row], by_row.firsts[row + 1]):
        for part in range(values.shape[0]):
            total += values[part, key_row(by_row.keys[place])]
    totals[row] = total


@kernel(lanes=STRIP)
def taper_field(
    _: int, item: int, slots: Slots, chunks: Chunks, depths: Annotated[F64, "slot"], shares: Shares
) -> None:
    """A row's weight in the field is its share in no clump, times the taper exp(-depth)."""
    chunk, lane = item // STRIP, item & (STRIP - 1)
    for strip in range(chunks.spans[chunk, 0], chunks.spans[chunk, 1]):
        slot = strip * STRIP + lane
        free = 1.0 - min(gather(shares.membership, load(slots.rows, slot)), 1.0)
        store(shares.field[0], slot, (free + 1e-6) * exp(0.0 - load(depths, slot)))


@kernel(lanes=STRIP)
def share_rows(
    _: int, item: int, slots: Slots, chunks: Chunks, shares: Shares, moved: Annotated[I64, "window"]
) -> None:
    """The expectation step: a part's probability is its density over that of all, field included.

    `moved` becomes positive where some row's probability changes by `SETTLED`.
    """
    chunk, lane, changed = item // STRIP, item & (STRIP - 1), 0
    for strip in range(chunks.spans[chunk, 0], chunks.spans[chunk, 1]):
        slot = strip * STRIP + lane
        total = load(shares.field[0], slot) + gather(shares.all_clumps, load(slots.rows, slot))
        core = load(shares.densities[0], slot) / (total + SPARSEST)
        halo = load(shares.densities[1], slot) / (total + SPARSEST)
        change = core + halo - load(shares.probability[0], slot)
        changed |= i64(any_lane(max(change, 0.0 - change) >= SETTLED))
        store(shares.probability[0], slot, core + halo)
        store(shares.weights[0], slot, core + SPARSEST)
        store(shares.weights[1], slot, halo + SPARSEST)
    if changed:
        atomic_add(moved, chunks.windows[chunk], 1)


def find_field(
    windows: Windows, chunks: Chunks, tapers: Gaussian, depths: Any, shares: Shares
) -> None:
    """Fill in the field's rows per volume. `tapers` have the leading axes (1, chosen window)."""
    windows.launch(taper_field, 1, chunks, depths, shares)
    offsets = windows.offsets(chunks, tapers.centre, shares.field)
    field = tapered_field(tapers, offsets)
    windows.without_errors().evaluate(chunks, field, offsets.weight, depths, shares.field)


def _stacked[Record: tuple](records: Sequence[Record]) -> Record:
    return type(records[0])(*map(np.array, zip(*records, strict=True)))


def _taken[Record: tuple](record: Record, index: Any) -> Record:
    return type(record)(*(field[index] for field in record))


def _list_by_row(engine: Engine, windows: Windows, rows: int) -> ByRow:
    by_row = ByRow(engine.empty((windows.size,), np.int64), engine.empty((rows + 1,), np.int64))
    engine.launch(key_slots, (1, windows.size), windows.slots, by_row)
    engine.sort(by_row.keys)
    engine.launch(index_slots, (1, rows + 1), by_row)
    return by_row


class _Mixture:
    def __init__(
        self,
        engine: Engine,
        table: DeviceTable,
        members: Sequence[Windowed],
        eligible: np.ndarray,
        membership: Any,
    ) -> None:
        self._engine = engine
        self.windows = windows = Windows(engine, table, [own.rows for own in members])
        self.profiles = _stacked([own.component.profile for own in members])
        self.counts = np.array([own.component.count for own in members])
        self._tapers = _stacked([own.taper for own in members])
        self._depths = windows.upload([own.depths for own in members], NEVER)
        self._barred = windows.upload([-NEVER * ~eligible[own.rows] for own in members], -NEVER)
        self._by_row = _list_by_row(engine, windows, len(eligible))
        densities, weights, field, probability = (
            engine.empty((parts, windows.size), np.float64) for parts in (2, 2, 1, 1)
        )
        known = windows.upload([own.probability for own in members], 0)
        engine.copy(probability, known.reshape(1, -1))
        all_clumps = engine.empty(eligible.shape, np.float64)
        self.shares = Shares(densities, weights, probability, field, all_clumps, membership)
        self.moving = np.arange(len(members))
        self._chunks = windows.choose(self.moving)
        self._evaluate(self.moving, self._chunks)

    def step(self) -> None:
        """For the windows that are still `moving`."""
        windows, shares, moving, chunks = self.windows, self.shares, self.moving, self._chunks
        self._sum_by_row(shares.densities, shares.all_clumps)
        find_field(windows, chunks, _taken(self._tapers, moving[None]), self._depths, shares)
        moved = self._share_rows(chunks)
        profiles = _taken(self.profiles, moving)
        found = windows.residuals(chunks, profiles.parts, shares.weights)
        self.counts[moving] = found.weight.sum(axis=0)
        # The field, or another component, has the rows of one that is lost.
        is_lost = self.counts[moving] < FEWEST_MEMBERS / 2
        if len(lost := moving[is_lost]):
            self.counts[lost] = 0
            self._evaluate(lost, of_lost := windows.choose(lost))
            self._share_rows(of_lost)
        goes_on = (self._engine.download(moved) > 0) & ~is_lost
        self.moving = moving = moving[goes_on]
        if len(moving):
            self._chunks = chunks if goes_on.all() else windows.choose(moving)
            improved = _taken(profiles, goes_on).improved(_taken(found, np.s_[:, goes_on]))
            for field, values in zip(self.profiles, improved, strict=True):
                field[moving] = values
            self._evaluate(moving, self._chunks)
        self._sum_by_row(shares.probability, shares.membership)

    def _evaluate(self, chosen: np.ndarray, chunks: Chunks) -> None:
        profiles = _taken(self.profiles, chosen)
        counts = profiles.shares * self.counts[chosen]
        self.windows.evaluate(chunks, profiles.parts, counts, self._barred, self.shares.densities)

    def _share_rows(self, chunks: Chunks) -> Any:
        moved = self._engine.full((chunks.firsts.shape[0] - 1,), 0, np.int64)
        self.windows.launch(share_rows, 1, chunks, self.shares, moved)
        return moved

    def _sum_by_row(self, values: Any, totals: Any) -> None:
        self._engine.launch(sum_by_row, (1, totals.shape[0]), self._by_row, values, totals)


def settle(
    engine: Engine,
    table: DeviceTable,
    members: Sequence[Windowed],
    eligible: np.ndarray,
    membership: Any,
) -> None:
    """Update `members`, and on the device each row's probability of being in any of them."""
    mixture = _Mixture(engine, table, members, eligible, membership)
    for _ in range(STEPS):
        if len(mixture.moving):
            mixture.step()
    probabilities = mixture.windows.download(mixture.shares.probability.reshape(-1))
    for index, own in enumerate(members):
        own.component.count, own.probability = mixture.counts[index], probabilities[index]
        own.component.profile = _taken(mixture.profiles, index)
