"""The fields of a result, and what follows directly from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from starfold_gpu.fitting.params import Params
from starfold_gpu.method.config import Config
from starfold_gpu.method.consensus.hierarchy import Hierarchy
from starfold_gpu.method.ensemble.consensus_check import ConsensusCheck
from starfold_gpu.method.ensemble.evidence import WorldEvidence
from starfold_gpu.method.nulls.copies import SINGLE_PEAKED
from starfold_gpu.method.search.search import SearchResult
from starfold_gpu.method.units import Units
from starfold_gpu.method.validation.backends import BackendAgreement
from starfold_gpu.method.validation.calibration import NullEvidence
from starfold_gpu.method.validation.confirmation import Confirmation
from starfold_gpu.method.validation.evaluation import Evaluation
from starfold_gpu.method.validation.truth import LabelComparison
from starfold_gpu.tables.encoding import ColumnEncoding


@dataclass(frozen=True)
class Identifiers:
    """By input row."""

    column: str
    values: np.ndarray
    missing: np.ndarray


@dataclass(frozen=True, repr=False)
class Record:
    """`Result` describes each field."""

    labels: np.ndarray
    strengths: np.ndarray
    default_labels: np.ndarray
    kept_rows: np.ndarray
    params: Params
    deployed_params: Params
    default_params: Params
    search: SearchResult
    worlds: WorldEvidence
    consensus: ConsensusCheck
    null: NullEvidence
    backends: BackendAgreement | None
    provenance: dict[str, Any]
    flags: tuple[str, ...] = ()
    verdict: str = ""
    verdict_reason: str = ""
    # The rest is ours, and None in a run that the CPU Starfold saved.
    confirmation: Confirmation | None = None
    embedding: np.ndarray | None = None
    map: np.ndarray | None = None
    table: np.ndarray | None = None
    columns: tuple[str, ...] | None = None
    column_units: tuple[str, ...] | None = None
    reading: ColumnEncoding | None = None
    left_out: np.ndarray | None = None
    ids: Identifiers | None = None
    representatives: np.ndarray | None = None
    n_repeats: int | None = None
    far_rows: dict[str, int] | None = None
    holdout: Evaluation | None = None
    holdout_error: str | None = None
    truth: LabelComparison | None = None
    parts: np.ndarray | None = None
    hierarchy: Hierarchy | None = None
    chosen_scaling: str | None = None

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
    def random_state(self) -> int:
        return self.provenance["random_state"]

    @property
    def config(self) -> Config:
        return Config.from_dict(self.provenance["config"])

    @property
    def gap_family(self) -> str | None:
        """The copies that decided."""
        family = self.search.family or self.config.copy_family
        return SINGLE_PEAKED if family and self.hierarchy else family

    @property
    def scaling(self) -> str:
        """That of the groups. It is the configuration's, unless "auto" chose "peaks"."""
        return self.chosen_scaling or self.provenance["config"]["scaling"]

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
    def units(self) -> Units:
        own = np.arange(len(self.labels)) if self.representatives is None else self.representatives
        return Units(own, self.n_repeats or 0)

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.columns or tuple(f"x{i}" for i in range(self.provenance["n_features"]))

    @property
    def unit_names(self) -> tuple[str, ...]:
        return self.column_units or ("",) * self.provenance["n_features"]

    @property
    def n_input_rows(self) -> int:
        """Held-out rows included, unlike in the provenance."""
        return self.provenance["n_input_rows"] + self.provenance.get("n_held_out_rows", 0)

    @property
    def group_sizes(self) -> np.ndarray:
        return np.bincount(self.labels[self.labels >= 0], minlength=self.n_groups)
