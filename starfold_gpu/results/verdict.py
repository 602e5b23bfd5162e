"""Whether the table's groups are more than its structureless copies would give.

The thresholds come from tables with no structure (docs/reading.md). On those, chance clumps recur
in every subset, so a confirmed gap of 0.3 and an interval above 0 both happen.
"""

from typing import NamedTuple

from starfold_gpu.method.search.search import SearchResult
from starfold_gpu.method.validation.calibration import NullEvidence
from starfold_gpu.method.validation.confirmation import Confirmation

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


def _confirmed(confirmation: Confirmation, copies: str) -> Verdict:
    gap, (low, high) = confirmation.gap, confirmation.gap_interval
    own, on_copies = confirmation.reproduction, confirmation.reproduction_on_copies
    measured = f"the confirmed gap over {copies} is {gap:.2f} ({low:.2f} to {high:.2f})"
    if low > CLEAR_GAP:
        return Verdict(SUPPORTED, f"{measured}, more than chance clumps give")
    if gap > 0 and own >= CLEAN and own - on_copies >= CLEANER_BY:
        return Verdict(
            SUPPORTED,
            f"the groups recur on held-out rows at {own:.2f}, against {on_copies:.2f} in {copies}",
        )
    if low > SOME_GAP or (gap > SOME_GAP and own >= CLEAN):
        return Verdict(WEAK, f"{measured}, which chance clumps sometimes reach")
    return Verdict(UNSUPPORTED, f"{measured}, which is no evidence of groups, nor proof of none")


def _unconfirmed(search: SearchResult, copies: str) -> Verdict:
    level = WEAK if search.gap_selected > CLEAR_GAP else UNSUPPORTED
    measured = f"the fresh gap over {copies} is {search.gap_selected:.2f}"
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


def judge(
    n_groups: int,
    family: str | None,
    search: SearchResult,
    confirmation: Confirmation | None,
    null: NullEvidence,
) -> Verdict:
    if n_groups < 2:
        verdict = Verdict(UNSUPPORTED, "the final fit did not divide the rows into groups")
    elif family is None:
        verdict = Verdict(UNSUPPORTED, "no copy was scored, so nothing tests the groups")
    elif confirmation is None:
        verdict = _unconfirmed(search, FAMILY_WORDS[family])
    else:
        verdict = _confirmed(confirmation, FAMILY_WORDS[family])
    if n_groups >= 2 and null.skipped_reason != "null_not_run":
        verdict = _calibrated(verdict, null)
    return Verdict(verdict.level, f"{verdict.reason[0].upper()}{verdict.reason[1:]}.")
