"""Whether the table's groups are more than its structureless copies would give.

A consensus is judged by the tests of its groups, and one fit by its gap alone. The thresholds
come from tables with no structure. On those, chance clumps recur in every subset, so a
confirmed gap of 0.3 and an interval above 0 both happen.
"""

from typing import NamedTuple

from starfold_gpu.method.search.search import SearchResult
from starfold_gpu.method.validation.calibration import NullEvidence
from starfold_gpu.method.validation.confirmation import Confirmation
from starfold_gpu.results.record import Record

UNSUPPORTED, WEAK, SUPPORTED = LEVELS = ("unsupported", "weak", "supported")
CLEAR_GAP, SOME_GAP = 0.25, 0.1  # for the low end of the interval
CLEAN, CLEANER_BY = 0.85, 0.2  # reproduction on the table, and its lead over the copies'
DECISIVE_P = 0.02

FAMILY_WORDS = {
    "gaussian_copula": "Gaussian-copula copies",
    "independent_marginals": "column-shuffled copies",
    "unimodal_copula": "single-peaked copies",
}


class Verdict(NamedTuple):
    level: str
    reason: str


def _measured(confirmation: Confirmation, copies: str) -> str:
    gap, (low, high) = confirmation.gap, confirmation.gap_interval
    return f"the confirmed gap over {copies} is {gap:.2f} ({low:.2f} to {high:.2f})"


def _recurring(confirmation: Confirmation, copies: str) -> str:
    own, on_copies = confirmation.reproduction, confirmation.reproduction_on_copies
    return f"the groups recur on held-out rows at {own:.2f}, against {on_copies:.2f} in {copies}"


def _confirmed(confirmation: Confirmation, copies: str) -> Verdict:
    gap, low, measured = (
        confirmation.gap,
        confirmation.gap_interval[0],
        _measured(confirmation, copies),
    )
    own, on_copies = confirmation.reproduction, confirmation.reproduction_on_copies
    if low > CLEAR_GAP:
        return Verdict(SUPPORTED, f"{measured}, more than chance clumps give")
    if gap > 0 and own >= CLEAN and own - on_copies >= CLEANER_BY:
        return Verdict(SUPPORTED, _recurring(confirmation, copies))
    if low > SOME_GAP or (gap > SOME_GAP and own >= CLEAN):
        return Verdict(WEAK, f"{measured}, which chance clumps sometimes reach")
    return Verdict(UNSUPPORTED, f"{measured}, which is no evidence of groups, nor proof of none")


def _unconfirmed(search: SearchResult, copies: str) -> Verdict:
    level = WEAK if search.gap_selected > CLEAR_GAP else UNSUPPORTED
    measured = f"the fresh gap over {copies} is {search.gap_selected:.2f}"
    if search.given:
        return Verdict(level, f"the gap over {copies} is {search.gap_selected:.2f}, unconfirmed")
    return Verdict(level, f"{measured}, which helped to choose the setting and was not confirmed")


def _calibrated(verdict: Verdict, null: NullEvidence) -> Verdict:
    """A failed test costs a level. A passed one is at least weak evidence."""
    level = LEVELS.index(verdict.level)
    if not null.structure_supported:
        level, outcome = max(level - 1, 0), "did not set the table apart from its copies"
    else:
        level = min(level + 1, 2) if null.p_value <= DECISIVE_P else max(level, 1)
        outcome = "set the table apart from its copies"
    return Verdict(
        LEVELS[level], f"{verdict.reason}; calibration {outcome} (p = {null.p_value:.2g})"
    )


def _of_groups(result: Record, copies: str) -> Verdict:
    """Two things count: a significant group, and that new fits find more here than in copies."""
    confirmed, count = result.confirmation, int(result.significant.sum())
    tested = f"{count:,} of {result.n_groups:,} groups {'is' if count == 1 else 'are'} significant"
    tested = tested if count else "no group is significant"
    if confirmed is None:
        return Verdict(WEAK if count else UNSUPPORTED, f"{tested}, and no gap was measured")
    reason = f"{tested}, and {_measured(confirmed, copies)}"
    if count and confirmed.gap > 0:
        return Verdict(SUPPORTED, reason)
    if count and confirmed.reproduction > confirmed.reproduction_on_copies:
        return Verdict(SUPPORTED, f"{tested}, and {_recurring(confirmed, copies)}")
    undecided = confirmed.gap_interval[0] > CLEAR_GAP and bool(result.null.skipped_reason)
    return Verdict(WEAK if count or undecided else UNSUPPORTED, reason)


def _of_one_fit(result: Record, copies: str) -> Verdict:
    confirmed = result.confirmation
    return _confirmed(confirmed, copies) if confirmed else _unconfirmed(result.search, copies)


def judge(result: Record) -> Verdict:
    if result.n_groups < 2:
        verdict = Verdict(UNSUPPORTED, "the rows do not divide into groups")
    elif result.gap_family is None:
        verdict = Verdict(UNSUPPORTED, "no copy was scored, so nothing tests the groups")
    else:
        rule = _of_groups if result.hierarchy else _of_one_fit
        verdict = rule(result, FAMILY_WORDS[result.gap_family])
    if result.n_groups >= 2 and not result.hierarchy and result.null.families:
        verdict = _calibrated(verdict, result.null)
    return Verdict(verdict.level, f"{verdict.reason[0].upper()}{verdict.reason[1:]}.")


def deciding_copies(result: Record) -> int | None:
    """The copies with which calibration could lift a weak verdict, if it can."""
    if result.verdict != WEAK or result.null.families or result.search.first_look:
        return None
    if result.hierarchy:
        return None if result.significant.any() else result.config.n_null_max
    return round(1 / DECISIVE_P) - 1
