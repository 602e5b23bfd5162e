"""The clump search on real and generated fields, beside its peers. docs/clumps.md has the results.

Its constants were set on seeds below `FIRST_SEED`, and without the fields in `HELD_OUT`.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bench import clump_tables as tables
from bench.clump_tables import Field
from bench.measure import measure
from bench.record import run_parts
from starfold_gpu import Config, recover
from starfold_gpu.devices.choice import open_engine
from starfold_gpu.engines.host import usable_cores
from starfold_gpu.method.clumps.catalogue import Clumps
from starfold_gpu.method.clumps.search import search_clumps
from starfold_gpu.method.execution.executor import Executor
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.execution.worker import Worker

FIRST_SEED = 5000
HELD_OUT = ("ngc2447", "blanco1")
CLUSTER_FIELDS = ("ngc103", *HELD_OUT, "no_cluster")


@contextmanager
def run_on(x, seed=0, engine="cpu", n_jobs=1) -> Iterator[Run]:
    with open_engine(engine, n_jobs) as opened:
        yield Run(Executor(Worker(opened, np.ascontiguousarray(x, float))), Config(), seed)


def clumps_of(x, errors=None, **options) -> Clumps:
    with run_on(x, **options) as run:
        return search_clumps(run, errors)


def f1(found: np.ndarray, true: np.ndarray) -> float:
    return float(2 * (found & true).sum() / max(found.sum() + true.sum(), 1))


def matches(labels: np.ndarray, truth: np.ndarray) -> dict[int, int]:
    """The true clump of each found one that shares enough rows with one for an F1 above 0.5."""
    both = (labels >= 0) & (truth >= 0)
    pairs = Counter(zip(labels[both].tolist(), truth[both].tolist(), strict=True))
    found, true = np.bincount(labels + 1)[1:], np.bincount(truth + 1)[1:]
    return {a: b for (a, b), shared in pairs.items() if 4 * shared > found[a] + true[b]}


def _seeds(count: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + count)


def _groups(labels: np.ndarray) -> Iterator[np.ndarray]:
    return (labels == label for label in range(labels.max() + 1))


def _plscan(x: np.ndarray) -> Iterator[np.ndarray]:
    from fast_plscan import PLSCAN

    return _groups(PLSCAN(num_threads=1).fit(x).labels_)


def _astrolink(x: np.ndarray) -> Iterator[np.ndarray]:
    from astrolink import AstroLink

    (link := AstroLink(x, workers=1)).run()
    places = np.argsort(link.ordering)
    return ((places >= start) & (places < end) for start, end in link.clusters[1:])


def _leaf_hdbscan(x: np.ndarray) -> Iterator[np.ndarray]:
    """At the sizes of Hunt and Reffert's search of Gaia."""
    from hdbscan import HDBSCAN

    for size in (10, 20, 40, 80):
        model = HDBSCAN(size, 10, cluster_selection_method="leaf", core_dist_n_jobs=1)
        yield from _groups(model.fit_predict(x))


def _real_fields() -> dict[str, Field]:
    return {name: tables.real_field(name) for name in (*CLUSTER_FIELDS, "gd1")} | {
        "ngc103, three columns": tables.real_field("ngc103", tables.ASTROMETRY[2:]),
        "ngc103, with faint stars": tables.real_field("ngc103", faint=True),
    }


def real_fields():
    """For three seeds, the first clump's F1 and the number of clumps."""
    found = {}
    for name, (x, truth, errors, scored) in _real_fields().items():
        runs = {name: [clumps_of(x, seed=seed) for seed in _seeds(3)]}
        if errors is not None:
            runs[f"{name}, with errors"] = [clumps_of(x, errors, seed=FIRST_SEED)]
        for title, own in runs.items():
            scores = [round(f1(c.labels[scored] == 0, truth[scored] == 0), 3) for c in own]
            found[title] = f"F1 {scores}, sizes {[c.size.tolist() for c in own]}"
    return found


def peers():
    """On columns scaled by their quartiles: the best F1 of any group, and the number of groups."""
    found = {}
    for name, (x, truth, _, scored) in _real_fields().items():
        low, middle, high = np.quantile(x, [0.25, 0.5, 0.75], axis=0)
        for peer in (_plscan, _astrolink, _leaf_hdbscan):
            scores = [f1(g[scored], truth[scored] == 0) for g in peer((x - middle) / (high - low))]
            found[f"{name}: {peer.__name__[1:]}"] = f"{max(scores, default=0):.3f} of {len(scores)}"
    return found


def _tally(field: Field, clumps: Clumps) -> Counter:
    matched = set(matches(clumps.labels, field.truth).values())
    return Counter(hidden=int(field.truth.max()) + 1, reported=len(clumps.size), right=len(matched))


def blind_search():
    """A real cluster that the field already held is counted as neither right nor wrong."""
    totals = {name: Counter() for name in CLUSTER_FIELDS}
    for name, seed in zip(itertools.cycle(CLUSTER_FIELDS), _seeds(20)):
        field = tables.clusters_over(name, seed)
        clumps = clumps_of(field.x, seed=seed)
        real = tables.already_there(name, clumps.centre, clumps.spread)
        real -= set(matches(clumps.labels, field.truth))
        totals[name] += _tally(field, clumps) + Counter(already_there=len(real))
    total = sum(totals.values(), Counter())
    return totals | {
        "sensitivity": total["right"] / total["hidden"],
        "precision": total["right"] / (total["reported"] - total["already_there"]),
        "precision, with those already there as wrong": total["right"] / total["reported"],
    }


def _count_found(size: int, width: float, trials: int) -> str:
    fields = [(tables.group_in_apogee(seed, size, width), seed) for seed in _seeds(trials)]
    found = sum(bool(matches(clumps_of(f.x, seed=seed).labels, f.truth)) for f, seed in fields)
    return f"{found} of {trials}"


def injected_groups():
    cases = [(15, 0.1, 50), *((size, 0.1, 10) for size in (30, 10, 7, 5))]
    cases += [(15, width, 10) for width in (0.05, 0.15, 0.2, 0.3)]
    return {f"{case[0]} rows, {case[1]} wide": _count_found(*case) for case in cases}


def smooth_tables():
    kinds = [*tables.HARD_SMOOTH] * 12 + ([*tables.PLAIN_SMOOTH] * 11)[:64]
    found = [
        clumps_of(tables.smooth_table(k, s), seed=s)
        for k, s in zip(kinds, _seeds(100), strict=True)
    ]
    return {
        "with a clump": [kind for kind, own in zip(kinds, found, strict=True) if len(own.size)],
        "mean copies": float(np.mean([own.n_copies for own in found])),
    }


def member_or_not(field: Field, clumps: Clumps) -> np.ndarray:
    """For rows near a clump that is real: the probability, and whether they are in it."""
    matched = matches(clumps.labels, field.truth)
    near = np.isin(clumps.likeliest, list(matched)) & (clumps.probability > 0.01)
    meant = [matched[clump] for clump in clumps.likeliest[near]]
    return np.c_[clumps.probability[near], field.truth[near] == meant]


def _by_tenth(pairs: np.ndarray) -> list[str]:
    tenths = np.minimum(10 * pairs[:, 0], 9).astype(int)
    return [f"{pairs[tenths == i].mean(axis=0).round(2)} {(tenths == i).sum()}" for i in range(10)]


def probabilities():
    """In each tenth of probability: the mean, the share of true members, and the rows."""
    pairs = {"with errors": [], "without": []}
    for seed in _seeds(12):
        field = tables.measured_clusters(seed)
        with run_on(field.x, seed) as run:  # which remembers its copies
            for own, errors in zip(pairs.values(), (field.errors, None), strict=True):
                own.extend(member_or_not(field, search_clumps(run, errors)))
    return {title: _by_tenth(np.array(own)) for title, own in pairs.items()}


def shapes():
    """For five seeds: the clumps reported, and those of them that are right."""
    cases = {
        "stream, half a turn": tables.stream,
        "stream, a whole turn": lambda seed: tables.stream(seed, 2 * np.pi, 800),
        **{
            f"pair, {s} sigmas apart": lambda seed, s=s: tables.close_pair(seed, s)
            for s in (4, 5, 8)
        },
        **{f"most of {c} columns": lambda seed, c=c: tables.mostly_clump(seed, c) for c in (2, 5)},
    }
    found = {}
    for title, make in cases.items():
        tallies = [_tally(field, clumps_of(field.x)) for field in map(make, _seeds(5))]
        found[title] = ", ".join(f"{own['right']} of {own['reported']}" for own in tallies)
    return found


def _timed(field: Field, n_jobs: int = 1) -> dict:
    clumps, seconds, cpu_seconds, peak_mb, _ = measure(clumps_of, field.x, n_jobs=n_jobs)
    cost = {"seconds": seconds, "cpu_seconds": cpu_seconds, "peak_mb": peak_mb}
    return cost | {"copies": clumps.n_copies, **_tally(field, clumps)}


def speed():
    """On one thread, at 10,000 rows."""
    field = tables.wide_survey(10_000, FIRST_SEED)
    clumps_of(field.x[-1000:])  # loads the kernels
    bare = Field(field.x[field.truth < 0], field.truth[field.truth < 0])
    default_run = measure(recover, field.x, engine="cpu", n_jobs=1).cpu_seconds
    return {
        "clusters": _timed(field),
        "none": _timed(bare),
        "default run's cpu_seconds": default_run,
    }


def million_rows(rows: int = 1_000_000):
    """On all cores, after a tenth as many rows."""
    clumps_of(tables.close_pair(0, 8).x)  # loads the kernels
    tenth, whole = (
        _timed(tables.wide_survey(own, FIRST_SEED), usable_cores()) for own in (rows // 10, rows)
    )
    ratios = {f"ratio of {own}": whole[own] / tenth[own] for own in ("seconds", "cpu_seconds")}
    return {"threads": usable_cores(), rows // 10: tenth, rows: whole, **ratios}


if __name__ == "__main__":
    parts = real_fields, peers, blind_search, injected_groups, smooth_tables, probabilities
    run_parts("clumps", __doc__, *parts, shapes, speed, million_rows)
