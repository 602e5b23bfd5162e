"""What a run concludes from its measurements, once, when it is made."""

from dataclasses import replace

from starfold_gpu.method.search.search import SearchResult
from starfold_gpu.method.validation.confirmation import standard_error
from starfold_gpu.results.record import Record
from starfold_gpu.results.verdict import judge


def _default_within_noise(search: SearchResult) -> bool:
    differences = search.paired_differences
    if search.selected_is_default or len(differences) < 2:
        return False
    noise = 2 * standard_error(differences)
    return abs(search.score_selected - search.score_default) <= noise


def derive_flags(result: Record) -> tuple[str, ...]:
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


def concluded[AnyRecord: Record](result: AnyRecord) -> AnyRecord:
    """With its flags and its verdict."""
    level, reason = judge(result)
    return replace(result, flags=derive_flags(result), verdict=level, verdict_reason=reason)
