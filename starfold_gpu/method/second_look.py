"""A search and, if its copies kept what the table has, another against single-peaked ones."""

from collections.abc import Callable
from dataclasses import replace

from starfold_gpu.method.context import Context
from starfold_gpu.method.score import CLARITY, Score, clarity
from starfold_gpu.method.search import SearchResult, run_search

RECURRING = 0.75  # agreement times coverage; chance clumps in a single cloud seldom reach it
UNCREDITED = 0.3


def is_blind(search: SearchResult) -> bool:
    """Its clearest split recurs on held-out rows, yet has a gap far below that reproduction."""
    complete = (trial for trial in search.trials if trial.state == "complete")
    scored = [(Score((t.stability,), (t.coverage,), (t.modularity,)), t.score) for t in complete]
    clearest, gap = max(scored, key=lambda pair: clarity(pair[0]))
    return clearest.reproduction >= RECURRING and gap < clearest.reproduction - UNCREDITED


def choose_setting(context: Context, on_second_look: Callable[[], object] = int) -> SearchResult:
    """The search that decides. Scores on the table are in the journal, and are not made again."""
    first_family, *second_family = context.config.looks
    first = run_search(context, first_family)
    if not (second_family and is_blind(first)):
        return first
    on_second_look()
    second = run_search(context, second_family[0], CLARITY)
    n_fits, seconds = first.n_fits + second.n_fits, first.seconds + second.seconds
    return replace(second, first_look=first, n_fits=n_fits, seconds=seconds)
