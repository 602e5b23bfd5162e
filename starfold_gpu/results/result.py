"""The result of a run."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from starfold_gpu.fitting.params import Params
from starfold_gpu.method.config import Config
from starfold_gpu.method.ensemble.consensus_check import ConsensusCheck
from starfold_gpu.method.ensemble.evidence import WorldEvidence
from starfold_gpu.method.search.search import SearchResult
from starfold_gpu.method.units import Units
from starfold_gpu.method.validation.backends import BackendAgreement
from starfold_gpu.method.validation.calibration import NullEvidence
from starfold_gpu.method.validation.confirmation import Confirmation, standard_error
from starfold_gpu.method.validation.evaluation import Evaluation
from starfold_gpu.method.validation.truth import LabelComparison
from starfold_gpu.results import catalogue, summary
from starfold_gpu.results.verdict import Verdict, judge
from starfold_gpu.tables.encoding import ColumnEncoding


@dataclass(frozen=True)
class Identifiers:
    """By input row."""

    column: str
    values: np.ndarray
    missing: np.ndarray


@dataclass(frozen=True, repr=False)
class Result:
    """Arrays over rows follow `kept_rows`. docs/results.md describes each field."""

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
    flags: tuple[str, ...]
    provenance: dict[str, Any]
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
    holdout: Evaluation | None = None
    holdout_error: str | None = None
    truth: LabelComparison | None = None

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
    def verdict(self) -> str:
        """One of "supported", "weak" and "unsupported"."""
        return self._verdict().level

    @property
    def verdict_reason(self) -> str:
        return self._verdict().reason

    @property
    def config(self) -> Config:
        return Config.from_dict(self.provenance["config"])

    @property
    def gap_family(self) -> str | None:
        """The copies that decided."""
        return self.search.family or self.config.copy_family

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

    def members(self) -> Any:
        """An astropy `Table` with a row for each row of the input, in its order."""
        return catalogue.members(self)

    def groups(self) -> Any:
        """An astropy `Table` with a row for each group."""
        return catalogue.groups(self)

    def _verdict(self) -> Verdict:
        return judge(self.n_groups, self.gap_family, self.search, self.confirmation, self.null)

    def __repr__(self) -> str:
        return f"<Result: {self.verdict}, {self.n_groups:,} groups among {len(self.labels):,} rows>"

    def _repr_html_(self) -> str:
        return summary.notebook_view(self)


def _default_within_noise(search: SearchResult) -> bool:
    differences = search.paired_differences
    if search.selected_is_default or len(differences) < 2:
        return False
    noise = 2 * standard_error(differences)
    return abs(search.score_selected - search.score_default) <= noise


def derive_flags(result: Result) -> tuple[str, ...]:
    """The CPU Starfold derives the same list on loading and refuses any other, so it is closed."""
    search, worlds, null, provenance = result.search, result.worlds, result.null, result.provenance
    applies = {
        "search_stopped_early": search.stop_reason == "patience",
        "search_budget_exhausted": search.stop_reason == "budget",
        "selected_is_default": search.selected_is_default,
        "default_within_noise": _default_within_noise(search),
        "search_trial_failures": any(trial.state == "failed" for trial in search.trials),
        "no_groups_in_reference": (result.labels < 0).all(),
        "high_unresolved_mass": worlds.unresolved_mass > 0.5,
        "count_unstable": (worlds.count_values == worlds.count_reference).mean() < 0.5,
        "world_fit_failures": any(worlds.world_errors),
        "consensus_subsampled": result.consensus.subsampled,
        "consensus_disagrees": result.consensus.agreement < 0.5,
        "null_not_run": null.skipped_reason == "null_not_run",
        "observed_statistic_zero": null.skipped_reason == "observed_statistic_zero",
        "no_structure_supported": null.skipped_reason is None and null.p_value > null.alpha,
        "backend_disagreement": result.backends and result.backends.mean_normalised < 0.8,
        "rows_rejected_nonfinite": provenance["n_input_rows"] > provenance["n_kept_rows"],
        "n_jobs_forced_to_one_on_cuml": provenance["n_jobs_forced_to_one_on_cuml"],
    }
    return tuple(flag for flag, holds in applies.items() if holds)
