"""Groups or clumps, as they are drawn."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from starfold_gpu.plots.style import PALETTE, dot_area, pale

NUMBERED = 20
MOST_ENLARGED = 4  # a member's dot over the field's, in area


@dataclass(frozen=True)
class Findings:
    """A doubtful one is pale, and its number is in brackets."""

    kind: str
    labels: np.ndarray  # by kept row
    drawn: np.ndarray  # the rows that have a point
    colours: np.ndarray  # places in the palette
    doubtful: np.ndarray

    def __len__(self) -> int:
        return len(self.colours)

    @property
    def ranked(self) -> list[int]:
        return np.argsort(self.doubtful, kind="stable").tolist()

    def number(self, finding: int) -> str:
        return f"({finding})" if self.doubtful[finding] else str(finding)

    def colour(self, finding: int) -> str:
        return PALETTE[self.colours[finding]]

    def shade(self, finding: int) -> str:
        """Its colour among the others."""
        return pale(self.colour(finding)) if self.doubtful[finding] else self.colour(finding)

    @cached_property
    def _drawn_labels(self) -> np.ndarray:
        return self.labels[self.drawn]

    def drawn_rows(self, finding: int) -> np.ndarray:
        return self.drawn[self._drawn_labels == finding]

    def numbered(self) -> dict[int, np.ndarray]:
        """The drawn rows of those that carry their number."""
        return {finding: self.drawn_rows(finding) for finding in self.ranked[:NUMBERED]}

    @cached_property
    def member_area(self) -> float:
        """Members are larger than the field where they are few."""
        return dot_area(max(int((self._drawn_labels >= 0).sum()), len(self.drawn) // MOST_ENLARGED))

    def chosen_area(self, finding: int) -> float:
        """That of one finding alone against the field."""
        return max(dot_area(MOST_ENLARGED * len(self.drawn_rows(finding))), self.member_area)
