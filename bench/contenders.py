"""What each contender of `python -m bench` does, in a process of its own."""

from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np
from numba.core import event

import starfold_gpu as starfold
from bench.measure import measure, warm_up
from bench.peers import PeerFit, peer_fit, standardised
from bench.tables import Table, recovery
from starfold_gpu.fitting import fits

TRUST_ROWS = 2000


class Case(NamedTuple):
    """One of a run's fits: its setting, on as many of the table's rows."""

    params: starfold.Params
    rows: int
    seed: int


def _spread(values) -> list[float]:
    return np.percentile(values, (50, 0, 100)).tolist()


def even_sample(made: list[tuple[starfold.Params, int]], size: int) -> list[Case]:
    """From (setting, rows), evenly by the graph's edges, which set most of a peer's cost."""
    ranked = sorted(made, key=lambda fit: (fit[0].n_neighbors * fit[1], repr(fit)))
    picks = [(2 * stratum + 1) * len(made) // (2 * size) for stratum in range(size)]
    return [Case(*ranked[pick], seed=pick) for pick in picks]


def _trust(x: np.ndarray, embedding: np.ndarray) -> float:
    """At 15 neighbours. It is quadratic, so on a seeded sample of the rows."""
    from sklearn.manifold import trustworthiness

    rows = np.random.default_rng(0).permutation(len(x))[:TRUST_ROWS]
    return float(trustworthiness(standardised(x)[rows], embedding[rows], n_neighbors=15))


def _quality(table: Table, cases: list[Case], found: list) -> dict:
    pairs = [(table.cut(case.rows, case.seed), fit) for case, fit in zip(cases, found, strict=True)]
    recoveries = [recovery(f.labels, own.classes) for own, f in pairs if own.classes is not None]
    return {
        "trustworthiness": np.mean([_trust(own.x, f.embedding) for own, f in pairs]),
        "recovery": np.mean(recoveries) if recoveries else None,
    }


def time_our_run(table: Table, config, engine: str, jobs: int, repeats: int, sampled: int):
    """Everything in a whole run counts against its fits. Also gives a sample of those."""
    warm_up(engine)
    made, start_batch = [], fits._start_batch

    def noting(engine, prepared, keep_layouts, on_done, batch):
        made.extend((job.params, prepared.rows) for job in batch)
        return start_batch(engine, prepared, keep_layouts, on_done, batch)

    with mock.patch.object(fits, "_start_batch", noting):
        options = {"config": config, "engine": engine, "n_jobs": jobs}
        runs = [measure(starfold.recover, table.x, **options) for _ in range(repeats)]
    result, count = runs[0].value, len(made) // repeats
    row = {
        "seconds_per_fit": _spread(
            [(r.cpu_seconds if engine == "cpu" else r.seconds) / count for r in runs]
        ),
        "peak_mb": max(run.peak_mb for run in runs),
        "run": {
            "fits": count,
            "seconds": runs[0].value.provenance["stage_seconds"],
            "verdict": result.verdict,
        },
    }
    if table.classes is not None:
        classes = table.classes[result.kept_rows]
        row["run"]["recovery"] = recovery(result.labels, classes)
        row["run"]["recovery_of_defaults"] = recovery(result.default_labels, classes)
    return row, even_sample(made[:count], sampled)


def judge_our_fits(table: Table, cases: list[Case], engine: str) -> dict:
    found = [
        starfold.fit(table.cut(rows, seed).x, params, random_state=seed, engine=engine)
        for params, rows, seed in cases
    ]
    return _quality(table, cases, found)


def _warm_peer_fit(table: Table, case: Case, stack: str) -> PeerFit:
    """Some settings and sizes compile code that no warm-up reached. Such a fit is made again."""
    fit = partial(peer_fit, table.cut(case.rows, case.seed).x, case.params, case.seed, stack)
    with event.install_recorder("numba:compile") as compilations:
        found = fit()
    return fit() if compilations.buffer else found


def time_peer(table: Table, cases: list[Case], stack: str, repeats: int) -> dict:
    for components in (2, 3):
        peer_fit(table.cut(300).x, starfold.Params(n_components=components), 0, stack)

    def fit_all():
        return [_warm_peer_fit(table, case, stack) for case in cases]

    runs = [measure(fit_all) for _ in range(repeats)]
    seconds = [
        [f.seconds if stack == "cuml-loop" else f.cpu_seconds for f in r.value] for r in runs
    ]
    return {
        "seconds_per_fit": _spread(np.mean(seconds, axis=1)),
        "each_fit": seconds[0],
        "peak_mb": max(run.peak_mb for run in runs),
        **_quality(table, cases, runs[0].value),
    }
