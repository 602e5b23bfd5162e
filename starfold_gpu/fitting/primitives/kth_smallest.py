"""Selection of the k-th smallest in each lane's stream of floats >= 0, given as their bits.

Values below an upper bound, the *ceiling*, are held in an unsorted buffer. When that fills, the
ceiling is lowered. A rank is found by interpolation search on counts of the buffer, since a dozen
vectorised counts cost less than a heap would.
"""

import numpy as np

from starfold_gpu.engines.language import (
    Array,
    Lanes,
    any_lane,
    append,
    bits_float,
    device_function,
    each_lane,
    f32,
    float_bits,
    fma,
    i32,
    where,
)
from starfold_gpu.fitting.primitives.arithmetic import FAR

BELOW_ALL, ABOVE_ALL = np.int32(-1), FAR.view(np.int32)
HIGHEST_RANK = 256
ROOM = 3 * HIGHEST_RANK // 2  # for each lane: a quarter more than that rank, and some new values
GUESSES = 10  # interpolations, after which bisection takes over so that the search ends


@device_function
def hold(held: Array, size: int, values: Lanes, ceiling: Lanes) -> int:
    """Append at least the values that are below their ceilings. Returns the new size."""
    return append(held, size, values, values < ceiling)


@device_function
def _tally(held: Array, size: int, limit: Lanes) -> tuple[Lanes, Lanes]:
    """How many values are at most `limit`, and the largest of those."""
    count, largest = each_lane(i32(size)), each_lane(i32(0))
    for index in range(size):
        beyond = held[index] > limit
        count += where(beyond, i32(-1), i32(0))
        largest = max(largest, where(beyond, i32(0), held[index]))
    return count, largest


@device_function
def select(held: Array, size: int, ceiling: Lanes, rank: Lanes, spare: Lanes) -> Lanes:
    """A value whose rank is from `rank` to `rank + spare`, or `ceiling` if too few are below it."""
    few, low = each_lane(i32(0)), each_lane(BELOW_ALL)
    many, high = _tally(held, size, ceiling - i32(1))
    high = where(many < rank, ceiling, high)
    unsettled, counts = many > rank + spare, 0
    while any_lane(unsettled):
        share = (f32(rank - few) + f32(0.5) * f32(spare)) / (f32(many - few) + f32(0.5))
        start = bits_float(max(low, i32(0)))
        guess = float_bits(fma(share, bits_float(high) - start, start))
        probe = guess if counts < GUESSES else low + ((high - low) >> i32(1))
        probe = max(low + i32(1), min(probe, high - i32(1)))
        count, largest = _tally(held, size, probe)
        too_few = unsettled & (count < rank)
        few, low = where(too_few, count, few), where(too_few, probe, low)
        enough = unsettled & (count >= rank)
        many, high = where(enough, count, many), where(enough, largest, high)
        unsettled = (many > rank + spare) & (high - i32(1) > low)
        counts += 1
    return high


@device_function
def thin_out(held: Array, size: int, ceiling: Lanes, rank: Lanes) -> tuple[int, Lanes]:
    """Lower the ceiling to near `rank`, and drop what is then too high. Returns both anew."""
    lowered, kept = select(held, size, ceiling, rank, rank >> i32(2)), 0
    for index in range(size):
        kept = hold(held, kept, held[index], lowered)
    return kept, lowered
