"""A result in a few lines of plain words."""

import html

import numpy as np

from starfold_gpu.method.validation.evaluation import Evaluation
from starfold_gpu.results.clumps import summary as of_clumps
from starfold_gpu.results.clumps.record import ClumpRecord
from starfold_gpu.results.explaining.phrases import defining_rows, evidence_notes
from starfold_gpu.results.record import Record
from starfold_gpu.results.verdict import FAMILY_WORDS, SUPPORTED, deciding_copies
from starfold_gpu.results.words import (
    EXPLAINED,
    LISTED,
    Figure,
    Rows,
    aligned,
    class_rows,
    figure_lines,
    html_list,
    html_table,
    ranged,
    row_notes,
    truth_figures,
    wrapped,
)

ANOTHER_QUESTION = (
    "Whether the whole table divides into groups is another question, with no bearing on clumps."
)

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
    "n_jobs_forced_to_one_on_cuml": "The cuML engine ran one fit at a time.",
}
# These tell of the search, or of a lack, and say nothing of a consensus and its tests.
_NOT_OF_A_CONSENSUS = (
    *("search_stopped_early", "search_budget_exhausted", "selected_is_default"),
    *("default_within_noise", "null_not_run", "consensus_subsampled"),
)


def _band(value: float, low: float, high: float, readings: tuple[str, str, str]) -> str:
    return readings[(value >= low) + (value > high)]


def read_gap(gap: float) -> str:
    readings = (
        "low: a structureless copy does about as well",
        "middle: read each group's recurrence",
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


def marked(result: Record) -> str:
    """Groups that the evidence does not carry say so wherever they are shown."""
    if result.hierarchy:  # each group then has its own mark
        return "groups" if result.significant.any() else "unsupported groups"
    marks = {"supported": "", "weak": "weakly supported ", "unsupported": "unsupported "}
    return f"{marks[result.verdict]}groups"


def headline(result: Record) -> str:
    fewest, most = result.worlds.count_interval
    count = f"{result.n_groups:,} {marked(result)}" if result.n_groups else "No groups"
    if result.hierarchy and result.n_groups == 1:
        noise = (result.labels < 0).mean()
        return f"The {len(result.labels):,} rows make one group; {noise:.0%} are noise."
    return (
        f"{count} ({fewest:,} to {most:,} in the refits) among "
        f"{len(result.labels):,} rows; {(result.labels < 0).mean():.0%} of the rows are noise."
    )


def _fit_figures(result: Record) -> list[Figure]:
    """Of the run's setting: confirmed ones if it has them, else the search's."""
    search, confirmed = result.search, result.confirmation
    trial = search.winning_trial
    gap, parts = search.gap_selected, (trial.stability, trial.coverage, trial.modularity)
    name, shown = "Gap" if search.given else "Fresh gap", [f"{own:.2f}" for own in (gap, *parts)]
    if confirmed:
        gap, parts = confirmed.gap, (confirmed.agreement, confirmed.coverage, confirmed.modularity)
        errors = confirmed.agreement_se, confirmed.coverage_se, confirmed.modularity_se
        name, shown = "Confirmed gap", [ranged(gap, confirmed.gap_interval)]
        shown += [
            f"{value:.2f} +/- {error:.3f}" for value, error in zip(parts, errors, strict=True)
        ]
    gap_reading = read_gap(gap) if result.gap_family else "no copy was scored: this is the score"
    found = [
        Figure(name, shown[0], gap_reading),
        Figure("Agreement", shown[1], "of two fits on held-out rows: 1 is exact, 0 is chance"),
        Figure("Coverage", shown[2], read_coverage(parts[1])),
        Figure("Modularity", shown[3], "near 0 if one group holds nearly every row"),
    ]
    if confirmed and not result.hierarchy:
        gain = ranged(confirmed.gap_over_default, confirmed.gap_over_default_interval)
        found.append(Figure("Over defaults", gain, "its lead in gap over the default setting"))
        if not search.given:
            fresh = f"{search.gap_selected:.2f}"
            found.append(Figure("Fresh gap", fresh, "helped to choose, so runs high"))
    return found


def figures(result: Record) -> list[Figure]:
    """The numbers to judge a run by."""
    if not (hierarchy := result.hierarchy):
        return _fit_figures(result) + _test_figures(result)
    # Unconfirmed, they are of another cut; with one group, of clusters that the run rejected.
    found = _fit_figures(result) if result.confirmation and hierarchy.n_groups > 1 else []
    if result.n_groups > 1:
        agreement = f"{np.median(result.worlds.world_agreement):.2f}"
        found.append(
            Figure("Refits", agreement, "agreement times coverage of a refit with these groups")
        )
    return found + _test_figures(result)


def _test_figures(result: Record) -> list[Figure]:
    found = []
    if result.null.skipped_reason is None:
        copies = " and ".join(FAMILY_WORDS[family] for family in result.null.families)
        found.append(
            Figure(
                "Calibration", f"p = {result.null.p_value:.2g}", f"how often {copies} do as well"
            )
        )
    return found + _holdout_figures(result.holdout) + truth_figures(result.truth)


def _holdout_figures(test: Evaluation | None) -> list[Figure]:
    if test is None:
        return []
    return [
        Figure(
            "Test gap",
            ranged(test.gap, test.gap_interval),
            f"on {test.n_rows:,} rows that the run never saw",
        ),
        Figure(
            "Test agreement",
            ranged(test.agreement, test.agreement_interval),
            "of their own fit with their prediction",
        ),
        Figure(
            "Test coverage",
            ranged(test.coverage, test.coverage_interval),
            "the share with a group in both",
        ),
    ]


def _row_notes(result: Record) -> list[str]:
    notes = row_notes(result)
    for column, count in (result.far_rows or {}).items():
        rows = "1 far row" if count == 1 else f"{count:,} far rows"
        notes.append(f"The scale of {column} ignores {rows}, which would have squashed the others.")
    if result.search.plan.n < len(result.units.rows):
        notes.append(f"The search saw {result.search.plan.n:,} rows, and may miss small groups.")
    return notes


def _answer_notes(result: Record) -> list[str]:
    notes, hierarchy = [], result.hierarchy
    if result.scaling != result.provenance["config"]["scaling"]:
        notes.append("Columns with separate peaks were scaled by their spread within a peak.")
    if weights := result.config.weights:
        pairs = zip(result.column_names, weights, strict=True)
        weighted = [f"{name} by {weight:g}" for name, weight in pairs if weight != 1]
        notes += [f"After scaling, the fits multiplied {', '.join(weighted)}."] * bool(weighted)
    if hierarchy and hierarchy.n_groups != result.n_groups:
        notes.append(
            f"This level was chosen by hand. The run's own has {hierarchy.n_groups:,} groups, and "
            "the setting, the gap and the refits were made for that."
        )
    elif hierarchy and hierarchy.n_parts > result.n_groups:
        notes.append(f"There are finer levels, down to {hierarchy.n_parts:,} parts: see at_level.")
    if hierarchy and result.significant.any() and not result.confirmation:
        notes.append("With n_confirm=0 no gap is measured, so the verdict is weak at best.")
    if copies := deciding_copies(result):
        notes.append(f"A calibration test with {copies} copies could decide this verdict.")
    return notes


def notes(result: Record) -> list[str]:
    """Findings of our own, then the flags; that on incomplete rows comes with their number."""
    found, test = _row_notes(result), result.holdout
    if first := result.search.first_look:
        found.append(
            f"A second look, against {FAMILY_WORDS[str(result.gap_family)]}, chose the setting: "
            f"{FAMILY_WORDS[str(first.family)]} kept much of the table's clearest split. Against "
            f"those the fresh gap was {first.gap_selected:.2f}."
        )
    if result.carried_columns:
        found += evidence_notes(result.effects, "group", largest_groups(result, EXPLAINED))
    found += _answer_notes(result)
    if test and test.shifted:
        where = (
            f"in {', '.join(test.shifted_columns)}" if test.shifted_columns else "taken together"
        )
        found.append(f"The held-out rows are distributed unlike the table, {where}.")
    if result.holdout_error:
        found.append(f"The hold-out was not tested, as {result.holdout_error}.")
    unsaid = ("rows_rejected_nonfinite", *(_NOT_OF_A_CONSENSUS if result.hierarchy else ()))
    if result.hierarchy and result.n_groups == 1:  # no fit can give one group
        unsaid += ("high_unresolved_mass", "count_unstable", "consensus_disagrees")
    return found + [FLAG_WORDS[flag] for flag in result.flags if flag not in unsaid]


def setting(result: Record) -> str:
    return ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in result.deployed_params.to_dict().items()
    )


def largest_groups(result: Record, count: int) -> np.ndarray:
    """The significant ones first."""
    return np.lexsort((-result.group_sizes, ~result.significant))[:count]


def recurrence(result: Record, group: int) -> str:
    mean = result.worlds.group_recurrence[group]
    return (
        "never drawn"
        if np.isnan(mean)
        else ranged(mean, result.worlds.group_recurrence_band[group])
    )


def p_value(result: Record, groups: np.ndarray) -> list[str]:
    """For some groups, each one's p-value, which says if it is not significant."""
    pairs = zip(result.p_values[groups], result.significant[groups], strict=True)
    return [f"{p:.2g}" if significant else f"{p:.2g}, not significant" for p, significant in pairs]


def _listed_groups(result: Record) -> np.ndarray:
    """Empty if the run found that the rows do not divide."""
    divided = result.n_groups >= (2 if result.hierarchy else 1)
    return largest_groups(result, LISTED * divided)


def _group_rows(result: Record) -> Rows:
    if not len(listed := _listed_groups(result)):
        return []
    tests = ["p-value", *p_value(result, listed)] if result.hierarchy else [""] * (len(listed) + 1)
    rows = [("Group", "Rows", "Recurrence (5% to 95% of refits)")]
    rows += [(str(g), f"{result.group_sizes[g]:,}", recurrence(result, g)) for g in listed]
    return [(*row, test) for row, test in zip(rows, tests, strict=True)]


def _unlisted(result: Record) -> list[str]:
    return [f"and {result.n_groups - LISTED:,} more groups"] * (result.n_groups > LISTED)


def _group_lines(result: Record) -> list[str]:
    rows = _group_rows(result)
    lines = [f"{group:>5} {size:>10}  {recurs:<34}{p}".rstrip() for group, size, recurs, p in rows]
    return lines + _unlisted(result)


def _defining_rows(result: Record) -> Rows:
    listed = _listed_groups(result)
    return defining_rows(result.effects, "group", listed) if len(listed) else []


def verdict_line(result: Record) -> str:
    return f"Verdict{' on the groups' if result.clumps else ''}: {result.verdict}"


def clumps_lead(result: Record) -> bool:
    """Whatever is significant comes first, and the groups do if both are."""
    return bool(result.clumps and result.clumps.n_clumps) and result.verdict != SUPPORTED


def _group_sections(result: Record) -> list[list[str]]:
    return [
        figure_lines(figures(result)),
        _group_lines(result),
        aligned(_defining_rows(result)),
        aligned(class_rows(result.truth)),
        [wrapped(f"- {note}") for note in notes(result)],
    ]


def _run_sections(result: Record) -> list[list[str]]:
    provenance, clumps = result.provenance, result.clumps
    opening = [
        wrapped(f"{verdict_line(result)}. {result.verdict_reason}"),
        wrapped(headline(result)),
    ]
    closest = result.hierarchy and result.hierarchy.n_groups > 1
    closing = [
        wrapped(f"{'Closest setting' if closest else 'Setting'}: {setting(result)}"),
        f"{provenance['total_fits']} fits in {provenance['stage_seconds']['total']:.1f} s "
        f"on the {provenance['engine_resolved']} engine.",
    ]
    if clumps is None:
        return [opening, *_group_sections(result), closing]
    found, details = [wrapped(of_clumps.headline(clumps))], of_clumps.details(clumps)
    if clumps_lead(result):
        return [
            found,
            *details,
            [wrapped(ANOTHER_QUESTION), *opening],
            *_group_sections(result),
            closing,
        ]
    return [opening + found, *_group_sections(result), *details, closing]


def summary(result: Record | ClumpRecord) -> str:
    """Put a result in words.

    Parameters
    ----------
    result : Result or ClumpResult
        What `recover`, `find_clumps` or `load` gave.

    Returns
    -------
    str
        The verdict on the groups, the numbers to judge them by, the groups, the clumps, and what to
        beware of. Clumps come first if there are any, unless the groups are supported.

    Examples
    --------
    With the ``result`` of a run:

    >>> import starfold_gpu as starfold
    >>> print(starfold.summary(result))  # doctest: +ELLIPSIS
    Verdict on the groups: supported. ...
    """
    sections = (
        of_clumps.sections(result) if isinstance(result, ClumpRecord) else _run_sections(result)
    )
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def notebook_view(result: Record) -> str:
    verdict = f"<b>{verdict_line(result)}.</b> {html.escape(result.verdict_reason)}"
    groups = (
        f"<p>{verdict}<br>{headline(result)}</p>{html_table(figures(result), headed=False)}"
        f"{html_table(_group_rows(result))}{''.join(_unlisted(result))}"
        f"{html_table(_defining_rows(result))}{html_table(class_rows(result.truth))}"
    )
    clumps = of_clumps.html_view(result.clumps) if result.clumps else ""
    found = f"{clumps}<p>{ANOTHER_QUESTION}</p>{groups}" if clumps_lead(result) else groups + clumps
    return found + html_list(notes(result))
