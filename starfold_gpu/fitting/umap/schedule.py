"""What changes from epoch to epoch: the learning rate, the momentum and the negative samples.

In an epoch a row moves towards where its neighbours were, so they hold it back, and a group as a
whole creeps. UMAP's 500 epochs are enough for the groups of a small table to part. The 200 of a
large one are not: its many groups would stay where they started, on top of each other. Nesterov's
momentum adds up the slow, steady motion of a group, and smaller steps keep its rows together.

Steps so small also let a group settle into threads and knots, far finer than UMAP's own last steps
leave it, and HDBSCAN would cut it at the knots. That befalls groups that are a tiny share of their
table, and so seldom repel themselves. A layout of very many rows therefore ends with a slight blur.

Only a flat layout gets momentum. With more axes groups have room to miss each other, and it would
draw together those whose tails touch.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import F32, I32, i64, kernel
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.primitives.arithmetic import uniform
from starfold_gpu.fitting.umap.forces import curve_terms
from starfold_gpu.fitting.umap.sampling import NEGATIVES, SHIFT_STREAM, STRIP, UPDATES, SampledEdges
from starfold_gpu.fitting.umap.shuffling import random_order

SMALL_TABLE = 10_000  # rows, as in UMAP
FLAT_COMPONENTS = 2  # at most
RATE_WITH_MOMENTUM = np.float32(0.1)  # at the first epoch, where it is 1 without
FRICTION = 4  # momentum = left / (left + FRICTION), so a push lasts a quarter of the epochs left
BLUR = 0.035  # wide, and uniform: its deviation is a tenth of the repulsion's softening length
BLURRED_FROM_ROWS = 2**15
ORDERED_FROM_ROWS = 2**15  # a layout of fewer stays in a CPU's cache however it is shuffled
WINDOW = 2048  # a power of two: rows in tree order take their negative samples from so many slots


class Plan(NamedTuple):
    """How a table of some size is laid out."""

    epochs: int
    has_momentum: bool  # if the layout is flat
    window: int  # 0 for a shuffled table
    blur: float = 0  # if the layout has momentum


class Schedule(NamedTuple):
    curves: Annotated[F32, "fit force term"]
    rates: Annotated[F32, "fit epoch"]
    momenta: Annotated[F32, "fit epoch"]
    blurs: Annotated[F32, "fit component"]
    shifts: Annotated[I32, "fit epoch update"]
    slot_of: Annotated[I32, "full_strip"]  # used only with a window
    slots: int  # in the pool of negative samples
    window: int


def plan_for(rows: int) -> Plan:
    is_large = rows > SMALL_TABLE
    return Plan(
        epochs=200 if is_large else 500,
        has_momentum=is_large,
        window=WINDOW if rows >= ORDERED_FROM_ROWS else 0,
        blur=BLUR if rows >= BLURRED_FROM_ROWS else 0,
    )


@kernel()
def draw_shifts(fit: int, epoch: int, sampled: SampledEdges, schedule: Schedule) -> None:
    """Negative sampling: at an update, position p is repelled by the slots p + shift + j.

    j < NEGATIVES, and shift = 1 + (base + update * NEGATIVES) mod (slots - NEGATIVES), with one
    random base for the epoch. So they are consecutive, which keeps them in cache, and never p.

    In tree order, consecutive positions are near rows, which would share nearly all those slots.
    There the shifts are spaced evenly over the pool, and p is replaced by its place in a window
    that slides slowly along the pool, and so stays in cache.
    """
    others = max(schedule.slots - NEGATIVES, 1)
    spacing = others // UPDATES if schedule.window > 0 else i64(NEGATIVES)
    base = i64(uniform(sampled.seeds[fit], SHIFT_STREAM, epoch) * others)
    for update in range(UPDATES):
        schedule.shifts[fit, epoch, update] = 1 + (base + update * spacing) % others


def make_schedule(
    engine: Engine, plan: Plan, rows: int, settings: Sequence[Params], sampled: SampledEdges
) -> Schedule:
    """The rate falls evenly to 0. The momentum falls too, so that the rows come to rest."""
    done = np.arange(plan.epochs, dtype=np.float32)
    rates, left = 1 - done / np.float32(plan.epochs), done[::-1]
    components = np.array([[own.n_components] for own in settings])
    coasts = plan.has_momentum & (components <= FLAT_COMPONENTS)
    own_axes = np.arange(components.max()) < components
    schedule = Schedule(
        curves=engine.upload([curve_terms(own.min_dist) for own in settings], np.float32),
        rates=engine.upload(np.where(coasts, rates * RATE_WITH_MOMENTUM, rates), np.float32),
        momenta=engine.upload(left / (left + FRICTION) * coasts, np.float32),
        blurs=engine.upload(plan.blur * (coasts & own_axes), np.float32),
        shifts=engine.empty((len(settings), plan.epochs, UPDATES), np.int32),
        slot_of=engine.upload(random_order(max(rows // STRIP, 1)), np.int32),
        slots=rows // STRIP if plan.window else rows,
        window=plan.window,
    )
    engine.launch(draw_shifts, (len(settings), plan.epochs), sampled, schedule)
    return schedule
