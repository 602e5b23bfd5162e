"""Two axes, and the rows that they cannot show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from starfold_gpu.plots.axes import Axis

NUMBER_ROOM = 0.05  # of a panel's width, kept clear around each number
SCATTERED = 0.3  # of a panel's width, between the quartiles on both axes
ENOUGH_FOR_A_MIDDLE = 500  # rows


def _rows(count: int, one: str, many: str) -> str:
    return f"1 row {one}" if count == 1 else f"{count:,} rows {many}"


@dataclass(frozen=True)
class Panel:
    x: Axis
    y: Axis
    is_map: bool = False

    @property
    def title(self) -> str:
        return "The map" if self.is_map else f"{self.y.title} against {self.x.title}"

    def points(self, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([self.x.values[rows], self.y.values[rows]])

    def shares(self, points: np.ndarray) -> np.ndarray:
        """From the bottom left, 0, to the top right, 1."""
        return np.column_stack([self.x.share(points[:, 0]), self.y.share(points[:, 1])])

    @cached_property
    def in_view(self) -> np.ndarray:
        """By kept row."""
        x, y = (abs(axis.share(axis.values) - 0.5) <= 0.5 for axis in (self.x, self.y))
        return x & y

    @property
    def unseen(self) -> str:
        """In words, how many rows have no place in the view."""
        lacking = int((np.isnan(self.x.values) | np.isnan(self.y.values)).sum())
        counts = (
            (self.count_unseen() - lacking, "lies outside this view", "lie outside this view"),
            (lacking, "has no value", "have no value"),
        )
        return "; ".join(_rows(*own) for own in counts if own[0])

    def count_unseen(self, rows: np.ndarray | slice = slice(None)) -> int:
        return int((~self.in_view[rows]).sum())

    def place_numbers(self, members: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
        """The middle of each finding's rows, unless they are scattered or a number is there."""
        places, taken = {}, np.empty((0, 2))
        for finding, rows in members.items():
            if not len(seen := rows[self.in_view[rows]][:ENOUGH_FOR_A_MIDDLE]):
                continue
            quartiles = np.quantile(self.points(seen), (0.25, 0.5, 0.75), axis=0)
            lower, middle, upper = self.shares(quartiles)
            is_free = (abs(taken - middle) > NUMBER_ROOM).any(axis=1).all()
            if is_free and abs(upper - lower).min() < SCATTERED:
                places[finding], taken = quartiles[1], np.vstack([taken, middle])
        return places
