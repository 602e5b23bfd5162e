"""A result in a few lines of plain words."""

import textwrap

import numpy as np

from starfold_gpu.results.result import Result

LISTED_GROUPS = 15
WIDTH = 96

FLAG_WORDS = {
    "search_stopped_early": "The search stopped early, as the gap had ceased to rise.",
    "search_budget_exhausted": "The search used all its trials; more might find a better setting.",
    "selected_is_default": "No setting beat the defaults.",
    "default_within_noise": "The defaults score about as well as the chosen setting.",
    "search_trial_failures": "Some settings could not be fitted, and scored 0.",
    "no_groups_in_reference": "The final fit found no groups: every row is noise.",
    "high_unresolved_mass": "In the refits, over half of the rows' weight falls on no group.",
    "count_unstable": "Most refits found another number of groups: quote the interval.",
    "world_fit_failures": "Some refits failed, and count as all noise.",
    "consensus_subsampled": "The consensus of the refits was checked on a sample of the rows.",
    "consensus_disagrees": "The consensus of the refits groups the rows otherwise.",
    "null_not_run": "The calibration test was not run, so there is no p-value.",
    "observed_statistic_zero": "No setting did better than on a copy, so calibration was skipped.",
    "no_structure_supported": "In the calibration test, structureless copies did as well.",
    "backend_disagreement": "The CPU and the GPU engine disagree on the chosen setting.",
    "rows_rejected_nonfinite": "Rows with a missing or non-finite value were left out.",
    "n_jobs_forced_to_one_on_cuml": "The cuML engine ran one fit at a time.",
}


def _band(value: float, low: float, high: float, readings: tuple[str, str, str]) -> str:
    return readings[(value >= low) + (value > high)]


def read_gap(gap: float) -> str:
    readings = (
        "low: a structureless copy does about as well",
        "middle: run the calibration test, and read each group's recurrence",
        "high: a clear advantage over structureless copies; still read recurrence",
    )
    return _band(gap, 0.1, 0.4, readings)


def read_coverage(coverage: float) -> str:
    readings = (
        "low: the groups leave many rows out",
        "middle: look at which rows are noise",
        "high: check modularity for one giant group",
    )
    return _band(coverage, 0.6, 0.9, readings)


def _headline(result: Result) -> list[str]:
    provenance, (fewest, most) = result.provenance, result.worlds.count_interval
    dropped = provenance["n_input_rows"] - provenance["n_kept_rows"]
    return [
        f"{result.n_groups:,} groups ({fewest:,} to {most:,} in the refits) among "
        f"{len(result.labels):,} rows; {(result.labels < 0).mean():.0%} of the rows are noise."
        + (f" {dropped:,} more were incomplete." if dropped else ""),
        f"{provenance['total_fits']} fits in {provenance['stage_seconds']['total']:.1f} s "
        f"on the {provenance['engine_resolved']} engine.",
    ]


def _scores(result: Result) -> list[str]:
    search, config = result.search, result.provenance["config"]
    trial = search.trials[search.candidates[0].trial_number]
    against_copies = config["gap_family"] and config["n_null_rescore"]
    gap_reading = read_gap(search.gap_selected) if against_copies else "no copy was scored"
    rows = [
        ("Gap", search.gap_selected, gap_reading),
        ("Agreement", trial.stability, "of two fits on held-out rows: 1 is exact, 0 is chance"),
        ("Coverage", trial.coverage, read_coverage(trial.coverage)),
        ("Modularity", trial.modularity, "near 0 if one group holds nearly every row"),
    ]
    return [f"{name:<10} {value:5.2f}  {reading}" for name, value, reading in rows]


def _groups(result: Result) -> list[str]:
    worlds, sizes = result.worlds, np.bincount(result.labels[result.labels >= 0])
    lines = [f"{'Group':>5} {'Rows':>10}  Recurrence (5% to 95% of refits)"] if len(sizes) else []
    for group in np.argsort(-sizes, kind="stable")[:LISTED_GROUPS]:
        mean, (low, high) = worlds.group_recurrence[group], worlds.group_recurrence_band[group]
        recurrence = "never drawn" if np.isnan(mean) else f"{mean:.2f} ({low:.2f} to {high:.2f})"
        lines.append(f"{group:>5} {sizes[group]:>10,}  {recurrence}")
    if len(sizes) > LISTED_GROUPS:
        lines.append(f"and {len(sizes) - LISTED_GROUPS:,} smaller groups")
    return lines


def summary(result: Result) -> str:
    """The groups, the numbers to judge them by, and each flag in plain words."""
    setting = ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in result.deployed_params.to_dict().items()
    )
    sections = (
        _headline(result),
        _scores(result),
        _groups(result),
        textwrap.wrap(f"Setting: {setting}", WIDTH, subsequent_indent="  "),
        [f"- {FLAG_WORDS[flag]}" for flag in result.flags],
    )
    return "\n\n".join("\n".join(lines) for lines in sections if lines)
