"""Are single fits as good as umap-learn's and hdbscan's? Same rows, settings and seeds."""

import itertools

import numpy as np
from sklearn.manifold import trustworthiness

import starfold_gpu as starfold
from bench.peers import peer_fit, standardised
from bench.record import record
from bench.tables import LABELLED, load_table, recovery

ROWS = 4000
SEEDS = (0, 1)
SETTINGS = (
    starfold.Params(15, 0.1, 2, 5, 5, "eom"),
    starfold.Params(8, 0.0, 4, 60, 10, "eom"),
    starfold.Params(30, 0.3, 3, 100, 30, "leaf"),
    starfold.Params(70, 0.05, 8, 40, 20, "leaf"),
)


def judge(table, fit) -> list[float]:
    trust = trustworthiness(standardised(table.x), fit.embedding, n_neighbors=15)
    return [float(trust), float(recovery(fit.labels, table.classes))]


def main() -> None:
    print("table: trustworthiness and recovery, ours then the peers'")
    results = {}
    for name in LABELLED:
        table = load_table(name).cut(ROWS)
        results[name] = [
            judge(table, starfold.fit(table.x, params, random_state=seed))
            + judge(table, peer_fit(table.x, params, seed))
            for params, seed in itertools.product(SETTINGS, SEEDS)
        ]
        print(name, np.mean(results[name], axis=0).round(4))
    print("mean", np.mean(list(results.values()), axis=(0, 1)).round(4))
    record("quality", results)


if __name__ == "__main__":
    main()
