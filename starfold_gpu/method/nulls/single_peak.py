"""The nearest single-peaked version of a column.

A density has one peak when the slope of its quantile function first falls and then rises. So the
slopes between some knots are forced into that shape, by two isotonic regressions.
"""

import numpy as np

BINS = 64
RESHAPED = 3  # a bin stretched or squeezed by more than this is refilled evenly
COARSE = 2  # rows to a distinct value, from which a column counts as rounded
OFF_GRID = 0.05  # of a step


def _knots(rows: int) -> np.ndarray:
    """Evenly spaced ranks, and ever closer ones in each tail, so that a heavy tail survives."""
    tail = 2 ** np.arange((rows // BINS).bit_length())
    even = np.linspace(0, rows - 1, BINS + 1).round().astype(int)
    return np.unique(np.concatenate([even, tail, rows - 1 - tail]))


def _fall_then_rise(widths: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """New bin widths with the same sum, turning where the knots move least."""
    from scipy.optimize import isotonic_regression

    def turning_at(turn: int) -> np.ndarray:
        sides = (slice(turn), False), (slice(turn, None), True)
        slopes = [
            isotonic_regression(widths[side] / counts[side], weights=counts[side], increasing=up).x
            for side, up in sides
        ]
        return np.concatenate(slopes) * counts

    shapes = np.array([turning_at(turn) for turn in range(1, len(widths))])
    return shapes[np.argmin(np.square(np.cumsum(shapes - widths, axis=1)) @ counts)]


def _reshape(ascending: np.ndarray) -> np.ndarray:
    """Within a bin, values keep their chance spacing: a smoother copy would be too easy to beat."""
    ranks, knots = np.arange(len(ascending)), _knots(len(ascending))
    widths, counts = np.diff(ascending[knots]), np.diff(knots)
    new_widths = _fall_then_rise(widths, counts)
    bins = np.minimum(np.searchsorted(knots, ranks, "right") - 1, len(widths) - 1)
    alike = (new_widths < RESHAPED * widths) & (widths < RESHAPED * new_widths)
    own_place = (ascending - ascending[knots][bins]) / np.where(alike, widths, 1)[bins]
    place = np.where(alike[bins], own_place, (ranks - knots[bins]) / counts[bins])
    starts = ascending[0] + np.cumsum(new_widths) - new_widths
    return starts[bins] + place * new_widths[bins]


def _grid_steps(levels: np.ndarray) -> np.ndarray | None:
    """Each level's number on the even grid that they all lie on, if there is one."""
    gaps = np.diff(levels)
    multiples = gaps / max(gaps.min(), 1e-12)
    if np.abs(multiples - multiples.round()).max() > OFF_GRID or gaps.min() < 1e-9:
        return None
    return np.concatenate([[0], np.cumsum(multiples.round())])


def single_peaked(column: np.ndarray) -> np.ndarray:
    """As many values, ascending. A rounded column is spread over its cells and rounded again."""
    levels, counts = np.unique(column, return_counts=True)
    if len(levels) < 3:
        return np.repeat(levels, counts) + 0.0
    # About the median and in halves, so that neither an offset nor 1e308 costs digits.
    origin, span = levels[len(levels) // 2] / 2, levels[-1] / 2 - levels[0] / 2
    relative = (levels / 2 - origin) / span
    steps = _grid_steps(relative)
    if steps is None and len(column) >= COARSE * len(levels) and np.median(counts) > 1:
        steps = np.arange(len(levels), dtype=float)  # uneven levels, such as logs of counts
    if steps is None:
        reshaped = np.clip(_reshape(np.repeat(relative, counts)), relative[0], relative[-1])
        return np.sort(np.clip(reshaped * span + origin, levels[0] / 2, levels[-1] / 2)) * 2 + 0.0
    within = np.arange(len(column)) - np.repeat(np.cumsum(counts) - counts, counts)
    spread = np.repeat(steps, counts) + (within + 0.5) / np.repeat(counts, counts) - 0.5
    return np.interp(np.sort(_reshape(spread)).round(), steps, levels / 2) * 2 + 0.0
