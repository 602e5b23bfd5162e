"""What launches would cost an H100, from a sample of their warps on the simulator."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tests.emulator.device import Device, run_with_numba
from tests.emulator.programs import program_of
from tests.simulator.machine import WARP

CLOCK, MULTIPROCESSORS, BYTES_A_SECOND = 1.755e9, 132, 3e12
INSTRUCTIONS_A_CLOCK, LINES_A_CLOCK = 4, 1  # of each multiprocessor
INSTRUCTION_CLOCKS, REQUEST_CLOCKS = 4, 30  # that one warp waits, if all its reads hit the cache
LAUNCH_SECONDS, LAUNCHES_IN_A_SORT = 3e-6, 12
MERGED_IN_A_BLOCK, MERGED_AT_ONCE = 2048, 2**22  # elements, by Thrust and by CuPy

PARTS, WARPS_OF_A_PART = 4, 12
STEPS_ALIKE = 50  # only the first of so many steps is simulated


class Work(NamedTuple):
    instructions: float = 0
    active_lanes: float = 0
    distinct_lanes: float = 0
    lines: float = 0
    longest_clocks: float = 0  # of each launch's slowest warp
    sorted_bytes: float = 0  # moved by CuPy's sorts
    launches: float = 0

    def seconds(self) -> float:
        """Whichever limit binds, and the launches."""
        shared = max(self.instructions / INSTRUCTIONS_A_CLOCK, self.lines / LINES_A_CLOCK)
        running = max(shared / MULTIPROCESSORS, self.longest_clocks) / CLOCK
        return running + self.sorted_bytes / BYTES_A_SECOND + self.launches * LAUNCH_SECONDS


def no_work() -> dict[str, np.ndarray]:
    return defaultdict(lambda: np.zeros(len(Work._fields)))


def sort_work(shape: tuple[int, ...], itemsize: int) -> Work:
    """A radix sort reads and writes its keys once for each byte. A merge sort does so with
    (row, key) pairs, once for each doubling of its runs."""
    size = math.prod(shape)
    if len(shape) == 1:
        return Work(sorted_bytes=(2 * itemsize + 1) * itemsize * size, launches=LAUNCHES_IN_A_SORT)
    merged = min(size, max(MERGED_AT_ONCE, shape[-1]))
    passes = 1 + max(0, math.ceil(math.log2(merged / MERGED_IN_A_BLOCK)))
    launches = LAUNCHES_IN_A_SORT * math.ceil(size / merged)
    return Work(sorted_bytes=2 * (8 + itemsize) * passes * size, launches=launches)


def sample_work(program, block: int, words: list, warps: range) -> np.ndarray:
    """The `Work` of those warps, from evenly spaced ones whose writes are undone."""
    count = min(WARPS_OF_A_PART, len(warps))
    chosen = [warps[int((index + 0.5) * len(warps) / count)] for index in range(count)]
    found = program.launch(0, block, words, warps=chosen, counted=True, undone=True)
    totals = found.instructions, found.active_lanes, found.distinct_lanes, found.lines
    clocks = (
        INSTRUCTION_CLOCKS * found.longest_instructions + REQUEST_CLOCKS * found.longest_requests
    )
    return np.array(Work(*(total * len(warps) / count for total in totals), clocks))


class MeteredDevice(Device):
    """The CPU's code computes. If `work` is set, each launch and sort adds its own, by name."""

    def __init__(self) -> None:
        super().__init__(memory=80 * 2**30, fast=True)
        self.work, self._last_step = None, {}

    def count_sort(self, array) -> None:
        if self.work is not None:
            self.work["sort"] += sort_work(array.shape, array.dtype.itemsize)

    def execute(self, variant, blocks, block, words) -> None:
        step, done, _, entries, items = words[:5]
        step += done[0] if isinstance(done, np.ndarray) else 0
        if self.work is None or (step % STEPS_ALIKE and variant in self._last_step):
            run_with_numba(variant, *words)
        else:
            # Threads prune by what earlier ones have found, so the launch advances between samples.
            size = -(-items // (block * PARTS)) * block if entries == 1 else items
            program, parts = program_of(variant), []
            for first in range(0, items, size):
                end = min(first + size, items)
                warps = range(first // WARP, -(-entries * end // WARP))
                parts.append(Work(*sample_work(program, block, words, warps)))
                run_with_numba(variant, *words, part=(first, end))
            longest = max(part.longest_clocks for part in parts)
            whole = Work(*np.sum(parts, axis=0))._replace(longest_clocks=longest, launches=1)
            self._last_step[variant] = whole
        if self.work is not None:
            self.work[variant.kernel.name] += self._last_step[variant]
