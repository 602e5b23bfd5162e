"""Are default runs right? Thresholds were set on seeds from 1000; these start at 0."""

import itertools
from collections import Counter

import numpy as np
from scipy.stats import spearmanr

import starfold_gpu as starfold
from bench import synthetic
from bench.record import in_parallel, run_parts
from bench.tables import LABELLED, load_table, recovery
from starfold_gpu.api.runs import worker_for_units
from starfold_gpu.engines.cpu import CpuEngine
from starfold_gpu.method.ensemble.final_fits import fit_whole_table
from starfold_gpu.method.execution.executor import Executor
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.search.search import run_search
from starfold_gpu.method.search.second_look import look_again
from starfold_gpu.method.seeds import Stream
from starfold_gpu.tables.kept import keep_rows

CONFIG = starfold.Config(n_worlds=2)  # refits have no part in the labels or the verdict
CUT_TABLES = ("pendigits", "landsat", "dry_bean", "letter", "sdss", "gaia_patch")
CHOICES = ("defaults", "published", "ours", "always single-peaked", "hindsight", "rank correlation")


def _run(case) -> tuple[str, int, float]:
    seed, (x, classes) = case
    result = starfold.recover(x, config=CONFIG, random_state=seed, n_jobs=1)
    return (
        result.verdict,
        result.n_groups,
        None if classes is None else recovery(result.labels, classes),
    )


def _right(outcomes) -> str:
    right = sum(verdict == "supported" and found >= 0.9 for verdict, _, found in outcomes)
    return (
        f"{right} of {len(outcomes)} right, mean recovery {np.mean([o[2] for o in outcomes]):.2f}"
    )


def _by_kind(outcomes, kinds, describe) -> dict:
    own = list(zip(itertools.cycle(kinds), outcomes, strict=False))
    by_kind = {kind: describe([o for k, o in own if k == kind]) for kind in kinds}
    return by_kind | {"all": describe(outcomes)}


def plain_cases():
    outcomes = in_parallel(_run, enumerate(map(synthetic.plain_case, range(60))))
    wrong = {
        seed: own for seed, own in enumerate(outcomes) if own[0] != "supported" or own[2] < 0.9
    }
    return _by_kind(outcomes, synthetic.SHAPES, _right) | {"wrong": str(wrong)}


def two_blobs():
    cases = {
        600: enumerate(map(synthetic.along_an_axis, range(20))),
        300: ((0, synthetic.along_an_axis(table, rows=300)) for table in range(1, 21)),
    }
    return {
        rows: Counter(f"{count} groups, {verdict}" for verdict, count, _ in in_parallel(_run, own))
        for rows, own in cases.items()
    }


def hard_cases():
    cases = {
        "2 blobs, sizes 10 to 1": {"ratio": 10},
        "4 blobs along an axis, 3 columns": {"groups": 4, "columns": 3},
        "4 blobs along an axis, 5 columns": {"groups": 4, "columns": 5},
    }
    return {
        name: _right(
            in_parallel(_run, enumerate(synthetic.along_an_axis(s, **shape) for s in range(2)))
        )
        for name, shape in cases.items()
    }


def _verdicts(outcomes) -> str:
    return str(dict(Counter(verdict for verdict, *_ in outcomes)))


def no_structure():
    outcomes = in_parallel(_run, ((s, (synthetic.structureless(s), None)) for s in range(100)))
    repeated = (
        np.repeat(np.random.default_rng(s).normal(size=(50, 4)), 6, axis=0) for s in range(20)
    )
    found = _verdicts(in_parallel(_run, enumerate((x, None) for x in repeated)))
    return _by_kind(outcomes, synthetic.COLUMN_KINDS, _verdicts) | {"50 rows six times": found}


def _choices(case) -> list[float]:
    """All the searches share one journal, and so their fits on the table."""
    name, seed = case
    x, classes = load_table(name).cut(3000, seed)
    with CpuEngine(1) as engine:
        table = keep_rows(x)
        worker, units = worker_for_units(engine, table, CONFIG, seed)
        run = Run(Executor(worker), CONFIG, seed)
        ours = look_again(run, run_search(run, "gaussian_copula"))
        published, peaked = ours.first_look or ours, run_search(run, "unimodal_copula")
        trials = [trial for trial in published.trials if trial.state == "complete"]
        chosen = [s.selected for s in (published, ours, peaked)] + [
            trial.params for trial in trials
        ]
        settings = [
            starfold.default_params(),
            *(p.moved(ours.plan.m, run.rows) for p in chosen),
        ]
        fits = fit_whole_table(run, [(p, run.seed(Stream.FINAL_FIT)) for p in settings])
    found = [recovery(fit.labels[units.owners], classes[table.rows]) for fit in fits]
    return [*found[:4], max(found[4:]), spearmanr([trial.score for trial in trials], found[4:])[0]]


def real_tables():
    found = in_parallel(_choices, itertools.product(CUT_TABLES, range(3)))
    by_table = np.reshape(found, (len(CUT_TABLES), 3, -1)).mean(axis=1)
    rows = zip((*CUT_TABLES, "mean"), (*by_table, by_table.mean(axis=0)), strict=True)
    return {"": ", ".join(CHOICES)} | {name: str(own.round(3)) for name, own in rows}


def _whole(name: str) -> list[float]:
    x, classes = load_table(name)
    result = starfold.recover(x, config=starfold.Config(n_worlds=2, n_confirm=0), n_jobs=1)
    return [recovery(labels, classes) for labels in (result.labels, result.default_labels)]


def whole_tables():
    """Recovery of a run with seed 0, then of the defaults alone."""
    found = dict(zip(LABELLED[::-1], in_parallel(_whole, LABELLED[::-1]), strict=True))
    return {
        name: str(np.round(own, 3))
        for name, own in (found | {"mean": np.mean(list(found.values()), axis=0)}).items()
    }


if __name__ == "__main__":
    run_parts(
        "answers",
        __doc__,
        plain_cases,
        two_blobs,
        hard_cases,
        no_structure,
        real_tables,
        whole_tables,
    )
