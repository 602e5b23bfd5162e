"""The result of a run."""

from dataclasses import dataclass
from typing import Any, Self

from starfold_gpu.results import catalogue, levels, summary
from starfold_gpu.results.record import Record


@dataclass(frozen=True, repr=False)
class Result(Record):
    """What `recover` finds. Arrays over rows follow `kept_rows`."""

    def members(self) -> Any:
        """An astropy `Table` with a row for each row of the input, in its order."""
        return catalogue.members(self)

    def groups(self) -> Any:
        """An astropy `Table` with a row for each group."""
        return catalogue.groups(self)

    def at_level(self, k: int) -> Self:
        return levels.at_level(self, k)

    def __repr__(self) -> str:
        return f"<Result: {self.verdict}, {self.n_groups:,} groups among {len(self.labels):,} rows>"

    def _repr_html_(self) -> str:
        return summary.notebook_view(self)
