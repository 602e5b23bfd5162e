"""A search and, if its copies kept what the table has, another against single-peaked ones."""

from dataclasses import replace

from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.scoring.score import CLARITY, Score, clarity
from starfold_gpu.method.search.score_jobs import score_settings
from starfold_gpu.method.search.search import SearchResult, run_search
from starfold_gpu.method.search.trials import Design, TrialRecord, search_plans
from starfold_gpu.method.space import params_at

# Of agreement times coverage. It takes more to overrule a high gap: among many real groups, a
# coarser split always recurs a little better.
CLEAN, FLAWLESS = 0.93, 0.995
HIGH_GAP, CREDITED_GAP = 0.4, 0.6
AS_CLEAR = 0.95


def _as_score(trial: TrialRecord) -> Score:
    return Score((trial.stability,), (trial.coverage,), (trial.modularity,))


def _broad_scores(run: Run) -> list[Score]:
    design = Design(run)
    settings = list(map(params_at, design.broad_points))
    return list(score_settings(run, search_plans(run, []), settings, design.spec).values())


def is_blind(run: Run, search: SearchResult) -> bool:
    """The table has a split that recurs almost perfectly, and it did not win with a wide gap."""
    scores = {
        trial.number: _as_score(trial) for trial in search.trials if trial.state == "complete"
    }
    clearest = max([*scores.values(), *_broad_scores(run)], key=clarity)
    winner, gap = scores.get(search.winning_trial.number, Score()), search.gap_selected
    credited = clarity(winner) >= AS_CLEAR * clarity(clearest) and gap >= CREDITED_GAP
    return not credited and clearest.reproduction >= (FLAWLESS if gap > HIGH_GAP else CLEAN)


def look_again(run: Run, first: SearchResult) -> SearchResult:
    """The search that decides. Scores on the table are cached, and are not made again."""
    before, found = run.n_fits, first
    if run.config.looks[1:] and is_blind(run, first):
        run.progress.title("Taking a second look")
        found = replace(run_search(run, run.config.looks[1], CLARITY), first_look=first)
        found = replace(found, seconds=first.seconds + found.seconds)
    return replace(found, n_fits=first.n_fits + run.n_fits - before)
