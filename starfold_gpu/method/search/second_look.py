"""A search and, if its copies kept what the table has, another against single-peaked ones."""

import time
from collections.abc import Callable
from dataclasses import replace

from starfold_gpu.method.execution.run import Context
from starfold_gpu.method.scoring.score import CLARITY, Score, clarity
from starfold_gpu.method.search.search import SearchResult, run_search
from starfold_gpu.method.search.trials import Design, TrialRecord, search_arenas
from starfold_gpu.method.space import params_at

# Of agreement times coverage. It takes more to overrule a high gap: among many real groups, a
# coarser split always recurs a little better.
CLEAN, FLAWLESS = 0.93, 0.995
HIGH_GAP, CREDITED_GAP = 0.4, 0.6
AS_CLEAR = 0.95


def _as_score(trial: TrialRecord) -> Score:
    return Score((trial.stability,), (trial.coverage,), (trial.modularity,))


def _broad_scores(context: Context) -> list[Score]:
    design, (table,) = Design(context), search_arenas(context, [])
    pairs = [(table, params_at(point)) for point in design.broad_points]
    return list(context.score(pairs, design.needs).values())


def is_blind(context: Context, search: SearchResult) -> bool:
    """The table has a split that recurs almost perfectly, and it did not win with a wide gap."""
    scores = {
        trial.number: _as_score(trial) for trial in search.trials if trial.state == "complete"
    }
    clearest = max([*scores.values(), *_broad_scores(context)], key=clarity)
    winner, gap = scores.get(search.winning_trial.number, Score()), search.gap_selected
    credited = clarity(winner) >= AS_CLEAR * clarity(clearest) and gap >= CREDITED_GAP
    return not credited and clearest.reproduction >= (FLAWLESS if gap > HIGH_GAP else CLEAN)


def choose_setting(context: Context, on_second_look: Callable[[], object] = int) -> SearchResult:
    """The search that decides. Scores on the table are in the journal, and are not made again."""
    began, before = time.perf_counter(), context.scored_fits
    first_family, *second_family = context.config.looks
    found = run_search(context, first_family)
    if second_family and is_blind(context, found):
        on_second_look()
        found = replace(run_search(context, second_family[0], CLARITY), first_look=found)
    return replace(found, n_fits=context.scored_fits - before, seconds=time.perf_counter() - began)
