"""Other ways to group a table, each at its defaults, on standardised columns."""

import numpy as np
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale


def leiden(x: np.ndarray, seed: int) -> np.ndarray:
    """At resolution 1, on the graph of 15 neighbours."""
    import igraph
    import leidenalg

    edges = np.transpose(kneighbors_graph(scale(x), 15).nonzero())
    graph, kind = igraph.Graph(len(x), edges).simplify(), leidenalg.RBConfigurationVertexPartition
    return np.array(leidenalg.find_partition(graph, kind, seed=seed).membership)


def plscan(x: np.ndarray, seed: int) -> np.ndarray:
    from fast_plscan import PLSCAN

    return PLSCAN().fit_predict(scale(x))


def plain_hdbscan(x: np.ndarray, seed: int) -> np.ndarray:
    from hdbscan import HDBSCAN

    return HDBSCAN(core_dist_n_jobs=1).fit_predict(scale(x))


PEERS = {"Leiden": leiden, "PLSCAN": plscan, "HDBSCAN": plain_hdbscan}
