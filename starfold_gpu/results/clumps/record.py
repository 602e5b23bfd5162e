"""The fields of a search's result."""

from dataclasses import dataclass
from functools import cached_property

from starfold_gpu.method.clumps.catalogue import Clumps
from starfold_gpu.method.validation.truth import LabelComparison
from starfold_gpu.results.explaining.effects import Effects, measure_effects
from starfold_gpu.results.source import Source


@dataclass(frozen=True, repr=False)
class ClumpRecord(Source, Clumps):
    """`ClumpResult` describes each field."""

    truth: LabelComparison | None = None

    @cached_property
    def effects(self) -> Effects:
        return measure_effects(self, self.labels, self.n_clumps)

    @property
    def n_clumps(self) -> int:
        return len(self.size)
