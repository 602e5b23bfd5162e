"""Our mutual-reachability spanning tree beside quitefastmst's, on real layouts and one thread."""

import argparse
import itertools
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import starfold_gpu as starfold
from bench.record import RESULTS, markdown_table, record, record_text
from bench.tables import load_table
from starfold_gpu.engines.cpu import CpuEngine
from starfold_gpu.engines.diagnosis import installed_version
from starfold_gpu.fitting.hdbscan.reachability import spanning_trees

TABLES = ("digits", "pendigits", "sdss")
# The peer gets the quicker of these. Its docs advise the dual tree only for min_samples of 1.
ALGORITHMS = ("sesqui_kd_tree", "single_kd_tree")
TOLERANCE = 1e-6  # of the total weight: our distances are float32


def _least_cpu_seconds(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """The best of five calls, or of as many as start within half a second."""
    seconds = []
    while len(seconds) < 5 and sum(seconds) < 0.5:
        began = time.process_time()
        value = function(*arguments)
        seconds.append(time.process_time() - began)
    return min(seconds), value


def our_weight(engine: CpuEngine, layout: np.ndarray, min_samples: int) -> float:
    """As a fit makes it: one job on the engine's thread, not a hand-over for each launch."""
    work = partial(spanning_trees, engine, engine.upload(layout[None], "f4"))
    (tree,) = engine.in_batches(work, [min_samples], layout.nbytes)
    return float(np.sqrt(np.sort(tree.weights), dtype=float).sum())  # the peer sorts its edges too


def compare(engine: CpuEngine, layout: np.ndarray, min_samples: int) -> dict[str, float]:
    import quitefastmst

    quitefastmst.omp_set_num_threads(1)
    our_weight(engine, layout[: 2 * min_samples + 100], min_samples)  # loads the kernels
    ours, weight = _least_cpu_seconds(our_weight, engine, layout, min_samples)
    theirs = math.inf
    for algorithm in ALGORITHMS:
        seconds, tree = _least_cpu_seconds(quitefastmst.mst_euclid, layout, min_samples, algorithm)
        theirs, their_weight = min(theirs, seconds), tree[0].sum(dtype=float)
        if not math.isclose(weight, their_weight, rel_tol=TOLERANCE):
            raise AssertionError(f"our tree weighs {weight}, and {algorithm}'s {their_weight}")
    return {"Ours, ms": 1e3 * ours, "quitefastmst, ms": 1e3 * theirs, "Times ours": theirs / ours}


def _rows(options: argparse.Namespace) -> Iterator[dict]:
    for name, axes in itertools.product(options.tables, options.axes):
        params = starfold.Params(n_components=axes)
        layout = starfold.fit(load_table(name).x, params, engine="cpu", n_jobs=1).embedding
        for min_samples in options.min_samples:
            case = {"Table": name, "Rows": len(layout), "Axes": axes, "min_samples": min_samples}
            with CpuEngine(1) as engine:
                yield case | compare(engine, layout, min_samples)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m bench.spanning_tree", description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--axes", nargs="+", type=int, default=(2, 5, 10))
    parser.add_argument("--min-samples", nargs="+", type=int, default=(1, 10, 100))
    parser.add_argument("--output", type=Path, default=RESULTS)
    options = parser.parse_args(argv)
    if not installed_version("quitefastmst"):
        parser.exit(1, "Not run: quitefastmst is not installed.\n")
    rows = list(_rows(options))
    record("spanning_tree", rows, options.output)
    ratio = geometric_mean(row["Times ours"] for row in rows)
    table = markdown_table([*rows, {"Table": "geometric mean", "Times ours": ratio}])
    print(record_text("spanning_tree", {"CPU time of a spanning tree": table}, options.output))


if __name__ == "__main__":
    main()
