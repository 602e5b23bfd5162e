"""The fields of a result, and what follows directly from them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.primitives.scaling import Scaling
from starfold_gpu.method.clumps.catalogue import Clumps
from starfold_gpu.method.config import Config
from starfold_gpu.method.consensus.hierarchy import Hierarchy
from starfold_gpu.method.ensemble.consensus_check import ConsensusCheck
from starfold_gpu.method.ensemble.evidence import WorldEvidence
from starfold_gpu.method.nulls.copies import deciding_family
from starfold_gpu.method.search.search import SearchResult
from starfold_gpu.method.validation.backends import BackendAgreement
from starfold_gpu.method.validation.calibration import NullEvidence
from starfold_gpu.method.validation.confirmation import Confirmation
from starfold_gpu.method.validation.evaluation import Evaluation
from starfold_gpu.method.validation.truth import LabelComparison
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.explaining.effects import Effects, measure_effects
from starfold_gpu.results.source import Source


@dataclass(frozen=True, repr=False)
class Record(Source):
    """`Result` describes each field."""

    labels: np.ndarray
    strengths: np.ndarray
    default_labels: np.ndarray
    params: Params
    deployed_params: Params
    default_params: Params
    search: SearchResult
    worlds: WorldEvidence
    consensus: ConsensusCheck
    null: NullEvidence
    backends: BackendAgreement | None
    flags: tuple[str, ...] = ()
    verdict: str = ""
    verdict_reason: str = ""
    # The rest is ours, and None in a run that the CPU Starfold saved.
    confirmation: Confirmation | None = None
    embedding: np.ndarray | None = None
    map: np.ndarray | None = None
    far_rows: dict[str, int] | None = None
    holdout: Evaluation | None = None
    holdout_error: str | None = None
    truth: LabelComparison | None = None
    parts: np.ndarray | None = None
    hierarchy: Hierarchy | None = None
    chosen_scaling: str | None = None
    clump_search: Clumps | None = None
    clump_truth: LabelComparison | None = None

    @cached_property
    def effects(self) -> Effects:
        return measure_effects(self, self.labels, self.n_groups)

    @cached_property
    def clumps(self) -> ClumpResult | None:
        if self.clump_search is None:
            return None
        source = {field.name: getattr(self, field.name) for field in fields(Source)}
        return ClumpResult(**vars(self.clump_search), **source, truth=self.clump_truth)

    @property
    def n_groups(self) -> int:
        return self.worlds.count_reference

    @property
    def support(self) -> np.ndarray:
        return self.worlds.support

    @property
    def unresolved_mass(self) -> float:
        return self.worlds.unresolved_mass

    @property
    def config(self) -> Config:
        return Config.from_dict(self.provenance["config"])

    @property
    def gap_family(self) -> str | None:
        """The copies that decided."""
        family = self.search.family or self.config.copy_family
        return deciding_family(family, self.hierarchy is not None)

    @property
    def scaling(self) -> str:
        """That of the groups. It is the configuration's, unless "auto" chose "peaks"."""
        return self.chosen_scaling or self.provenance["config"]["scaling"]

    @property
    def column_scaling(self) -> Scaling:
        return replace(self.config, scaling=self.scaling).column_scaling

    @property
    def p_values(self) -> np.ndarray:
        """By group; NaN if the groups are not from a consensus, and so have no test."""
        if self.hierarchy is None:
            return np.full(self.n_groups, np.nan)
        return self.hierarchy.p_values[self.hierarchy.level(self.n_groups)[1]]

    @property
    def significant(self) -> np.ndarray:
        """By group."""
        return self.p_values <= (self.hierarchy.alpha if self.hierarchy else 0)

    @property
    def group_sizes(self) -> np.ndarray:
        return np.bincount(self.labels[self.labels >= 0], minlength=self.n_groups)
