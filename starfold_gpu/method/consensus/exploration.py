"""The search of a default run: the design's layouts, each at its best cut.

Further trials, and the scores of copies, would choose a better single fit, which the consensus has
no use for.
"""

import time

from starfold_gpu.method.consensus.consensus import cutting_jobs, layout_settings
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.search.score_jobs import ScoreJob
from starfold_gpu.method.search.search import SearchResult, Tally, best_trial
from starfold_gpu.method.search.trials import Design, TrialRecord, search_plans


def explore_layouts(run: Run) -> SearchResult:
    """The outcomes stay in the run's cache, where `find_consensus` finds them."""
    tally, began, design = Tally(run), time.perf_counter(), Design(run)
    default = ScoreJob(design.spec, search_plans(run, None)[0], design.settings[0])
    jobs = [default, *cutting_jobs(run, layout_settings(run), design.spec)]
    scores = run.executor.map(jobs, run.config.n_resamples * run.rows)
    seconds, trials = (time.perf_counter() - began) / len(jobs), []
    for number, (job, score) in enumerate(zip(jobs, scores, strict=True)):
        params = job.grid.applied(job.params, score.cut) if job.grid else job.params
        trials.append(TrialRecord.of(number, params, "exploration", seconds, score))
    return tally.describe(trials, best_trial(trials[1:]), None)
