"""Are single fits as good as umap-learn's and hdbscan's? Same rows, settings and seeds."""

import itertools

import numpy as np
from sklearn.manifold import trustworthiness

import starfold_gpu as starfold
from bench.peers import peer_fit, standardised
from bench.record import in_parallel, run_parts
from bench.tables import LABELLED, load_table, recovery

ROWS = 4000
SETTINGS = (
    starfold.Params(15, 0.1, 2, 5, 5, "eom"),
    starfold.Params(8, 0.0, 4, 60, 10, "eom"),
    starfold.Params(30, 0.3, 3, 100, 30, "leaf"),
    starfold.Params(70, 0.05, 8, 40, 20, "leaf"),
)


def trust(x: np.ndarray, embedding: np.ndarray, most: int = ROWS) -> float:
    """At 15 neighbours. It is quadratic, so on a seeded sample if the rows are many."""
    rows = np.random.default_rng(0).permutation(len(x))[:most]
    return float(trustworthiness(standardised(x)[rows], embedding[rows], n_neighbors=15))


def _judge(case) -> list[list[float]]:
    name, (seed, params) = case
    x, classes = load_table(name).cut(ROWS)
    fits = starfold.fit(x, params, random_state=seed, n_jobs=1), peer_fit(x, params, seed)
    return [[trust(x, fit.embedding), recovery(fit.labels, classes)] for fit in fits]


def single_fits():
    """Trustworthiness and recovery: ours, then the reference stack's."""
    found = in_parallel(_judge, itertools.product(LABELLED, enumerate(SETTINGS, 10)))
    by_table = np.reshape(found, (len(LABELLED), len(SETTINGS), 4)).mean(axis=1)
    means = [*by_table, by_table.mean(axis=0)]
    return {name: str(own.round(4)) for name, own in zip((*LABELLED, "mean"), means, strict=True)}


if __name__ == "__main__":
    run_parts("quality", __doc__, single_fits)
