"""The vocabulary of kernels: plain Python that both compilers turn into the same arithmetic.

A kernel is a function of `(entry, item, *arguments)`, run once for each item of each entry of a
batch. With `lanes=N` the CPU runs N consecutive items at once: `item` is the first of them, and
`load` and `each_lane` give SIMD vectors. A GPU thread is one lane, so there the same values are
scalars. It works alone, as if `LANES` were 1, unless the kernel is marked `packets`: then N threads
of a warp are the lanes of one packet, and each repeats its scalar steps.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np

# One number per lane.
type Lanes = Any

f32: Any = np.float32
f64: Any = np.float64
i32: Any = np.int32
i64: Any = np.int64
u64: Any = np.uint64


class Array:
    """A C-ordered array on an engine's device. Annotate as `Annotated[F32, "fit row axis"]`.

    An axis written as "lane=16" has that length, which is then compiled in.
    """

    element: ClassVar[type[np.generic]]
    shape: tuple[int, ...]
    fill: Callable[[Any], None]  # on the host
    reshape: Callable[..., Any]  # likewise
    __getitem__: Callable[..., Any]
    __setitem__: Callable[..., None]


class F32(Array):
    element = np.float32


class F64(Array):
    element = np.float64


class I32(Array):
    element = np.int32


class I64(Array):
    element = np.int64


@dataclass(frozen=True)
class Builtin:
    """A name that each compiler binds to its own implementation, or to a compile-time number."""

    name: str


LANES: Any = Builtin("LANES")
DIMS: Any = Builtin("DIMS")  # the `dims` of the launch
IN_WARP: Any = Builtin("IN_WARP")  # whether the lanes are several threads of a GPU

unrolled: Any = Builtin("unrolled")  # `range`, for a loop that a GPU unrolls if its length is fixed
fma: Any = Builtin("fma")  # (a, b, c): a * b + c, rounded once
sqrt: Any = Builtin("sqrt")
where: Any = Builtin("where")  # (condition, a, b), with both sides evaluated
float_bits: Any = Builtin("float_bits")  # float32 as int32; keeps the order of values >= 0
bits_float: Any = Builtin("bits_float")  # and back

each_lane: Any = Builtin("each_lane")  # (scalar): that value in every lane
lane_numbers: Any = Builtin("lane_numbers")  # (): 0, 1, ... LANES - 1
any_lane: Any = Builtin("any_lane")  # (condition)
count_lanes: Any = Builtin("count_lanes")  # (condition): in how many it holds
first_lane: Any = Builtin("first_lane")  # (condition): the lowest lane in which it holds
least_lane: Any = Builtin("least_lane")  # (values): the smallest, of int32
sum_lanes: Any = Builtin("sum_lanes")  # (values): of int32
in_lane: Any = Builtin("in_lane")  # (values, lane): one lane's value
shift_lanes: Any = Builtin("shift_lanes")  # (before, values): up by one, after the last of `before`
# (): in a warp, wait for the packet's other threads. It must come between their reads of an element
# and a write to it, and between one lane's write and another's read.
sync_lanes: Any = Builtin("sync_lanes")

local: Any = Builtin("local")  # (size, value): a private array of constant size, filled
scratch: Any = Builtin("scratch")  # (size, value): as `local`, unfilled
buffer: Any = Builtin("buffer")  # (size, value): as `scratch`, for each lane to `append` to
# (buffer, size, values, wanted): the new size. The CPU keeps a whole vector if any lane is wanted.
# A thread keeps only its own wanted values, so its size is its own: compare it within `any_lane`.
append: Any = Builtin("append")
shared: Any = Builtin("shared")  # (size, value): an unfilled array that a packet's lanes share
count_into: Any = Builtin("count_into")  # (shared, bins, wanted): add 1 at each wanted lane's bin
# (shared, size, values, wanted): the new size, after the wanted lanes' values in their order. The
# CPU may also overwrite the places that the others would take.
enqueue: Any = Builtin("enqueue")
load: Any = Builtin("load")  # (array, first): array[first + lane]
store: Any = Builtin("store")  # (array, first, values)
# (out, table, rows, first): out[axis] = table[rows[first + lane], axis], for a local `out`.
# In this and the next two, the table's rows must be `row_width(axes)` long.
gather_rows: Any = Builtin("gather_rows")
load_rows: Any = Builtin("load_rows")  # (out, table, first): table[first + lane, axis]
store_rows: Any = Builtin("store_rows")  # (table, first, values): and back
prefetch: Any = Builtin("prefetch")  # (array, index): a hint to the CPU's cache; nothing on a GPU

# (array, index, value), on int64 alone: the order of threads then cannot change the outcome.
# A packet makes each once.
atomic_add: Any = Builtin("atomic_add")
atomic_min: Any = Builtin("atomic_min")


@dataclass(frozen=True)
class DeviceFunction:
    function: Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Kernel:
    function: Callable[..., None]
    lanes: int
    as_written: bool = False
    packets: bool = False
    fixed_axes: tuple[str, ...] = ()
    prefetches: bool = True

    @cached_property
    def without_prefetching(self) -> "Kernel":
        """For data that stays in cache. Even a branch round the hints slows a tight loop."""
        return replace(self, prefetches=False)

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def stepped(self) -> bool:
        """Whether it takes a leading `step`: all items finish one step before the next starts."""
        return self.function.__code__.co_varnames[0] == "step"


def device_function[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a helper that kernels may call."""
    return cast(Function, DeviceFunction(function))


def kernel(
    *, lanes: int = 1, as_written: bool = False, packets: bool = False, fixed_axes: str = ""
) -> Callable[[Callable[..., None]], Kernel]:
    """Mark a function that `Engine.launch` can run.

    `as_written` is for one that interleaves its own work. The CPU then keeps its order of
    operations, and takes only as many of its lanes at once as fit a register.
    `packets` is for one whose lanes gain by deciding together, as in a tree walk.
    A GPU compiles the kernel anew for each short length of its `fixed_axes`.
    """
    return lambda function: Kernel(function, lanes, as_written, packets, tuple(fixed_axes.split()))


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def row_width(axes: int) -> int:
    """Rows of this length can be moved in aligned pieces."""
    return 2 if axes <= 2 else round_up(axes, 4)
