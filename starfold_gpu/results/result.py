"""The result of a run."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from starfold_gpu.fitting.params import Params
from starfold_gpu.method.backends import BackendAgreement
from starfold_gpu.method.calibration import NullEvidence
from starfold_gpu.method.consensus import ConsensusCheck
from starfold_gpu.method.evidence import WorldEvidence
from starfold_gpu.method.search import SearchResult


@dataclass(frozen=True)
class Result:
    """Arrays over rows follow `kept_rows`. docs/results.md describes each field."""

    labels: np.ndarray
    strengths: np.ndarray
    default_labels: np.ndarray
    kept_rows: np.ndarray
    params: Params
    deployed_params: Params
    default_params: Params
    search: SearchResult = field(repr=False)
    worlds: WorldEvidence = field(repr=False)
    consensus: ConsensusCheck = field(repr=False)
    null: NullEvidence = field(repr=False)
    backends: BackendAgreement | None
    flags: tuple[str, ...]
    provenance: dict[str, Any] = field(repr=False)
    # The rest is ours, and None in a run that the CPU Starfold saved.
    embedding: np.ndarray | None = field(default=None, repr=False)
    table: np.ndarray | None = field(default=None, repr=False)
    columns: tuple[str, ...] | None = None

    @property
    def n_groups(self) -> int:
        return self.worlds.count_reference

    @property
    def support(self) -> np.ndarray:
        return self.worlds.support

    @property
    def unresolved_mass(self) -> float:
        return self.worlds.unresolved_mass


def _default_within_noise(search: SearchResult) -> bool:
    differences = search.paired_differences
    if search.selected_is_default or len(differences) < 2:
        return False
    noise = 2 * statistics.stdev(differences) / math.sqrt(len(differences))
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
