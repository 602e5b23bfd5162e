"""Seeded tables whose right answer is known."""

from dataclasses import replace

import numpy as np
from scipy import stats
from scipy.spatial import KDTree

from bench.tables import Table
from starfold_gpu.engines.cpu import CpuEngine
from starfold_gpu.method.ensemble.evidence import weigh_refits
from starfold_gpu.method.ensemble.refits import Refit, cluster_medians
from starfold_gpu.results.findings import concluded
from starfold_gpu.results.result import Result

COLUMN_KINDS = ("normal", "skewed", "heavy", "rounded", "repeated")
SMOOTH_KINDS = ("cube", "banana", "cut", "t copula")
SHAPES = ("random",) * 5 + ("axis", "axis", "grid", "moons", "rings")


def structureless(seed: int, rows: int = 300) -> np.ndarray:
    """A Gaussian copula with single-peaked columns. The seed picks among `COLUMN_KINDS`."""
    generator, kind = np.random.default_rng([1, seed]), COLUMN_KINDS[seed % len(COLUMN_KINDS)]
    columns = generator.integers(2, 9)
    mixing = np.eye(columns) + 0.5 * generator.normal(size=(columns, columns))
    latent = generator.normal(size=(rows, columns)) @ (mixing / np.linalg.norm(mixing, axis=0))
    if kind == "skewed":
        return np.exp(latent * generator.uniform(0.3, 1, columns))
    if kind == "heavy":
        return stats.t.ppf(stats.norm.cdf(latent), 3)
    if kind == "rounded":
        return np.round(latent * generator.choice([1, 2, 5, 10], columns))
    if kind == "repeated":
        return latent[generator.permutation(rows) % (rows // generator.integers(2, 7))]
    return latent


def smooth(seed: int, rows: int = 300) -> np.ndarray:
    """One group that no Gaussian copula describes. The seed picks among `SMOOTH_KINDS`."""
    generator, kind = np.random.default_rng([9, seed]), SMOOTH_KINDS[seed % len(SMOOTH_KINDS)]
    columns = generator.integers(2, 9)
    if kind == "cube":
        return generator.random((rows, columns))
    z = generator.normal(size=(8 * rows, columns))
    if kind == "banana":
        z[:, 1] = 0.5 * z[:, 1] + generator.uniform(0.5, 1.2) * z[:, 0] ** 2
        return z[:rows]
    if kind == "cut":
        return z[(z[:, 0] + z[:, 1] < 0.3) & (z[:, -1] > -1)][:rows]
    mixing = np.eye(columns) + 0.5 * generator.normal(size=(columns, columns))
    latent = z[:rows] @ (mixing / np.linalg.norm(mixing, axis=0))
    return stats.norm.ppf(stats.t.cdf(latent / np.sqrt(generator.chisquare(3, (rows, 1)) / 3), 3))


def is_well_separated(table: Table) -> bool:
    """After scaling, 99% of each row's 15 nearest rows share its group."""
    scaled = stats.zscore(table.x)
    nearest = KDTree(scaled).query(scaled, 16)[1][:, 1:]
    return (table.classes[nearest] == table.classes[:, None]).mean() >= 0.99


def blobs_at(centres, generator, rows: int, ratio: float) -> Table:
    weights = generator.permutation(np.geomspace(1, ratio, len(centres)))
    classes = np.repeat(
        np.arange(len(centres)), np.round(rows * weights / weights.sum()).astype(int)
    )
    classes = generator.permutation(classes)
    return Table(centres[classes] + generator.normal(size=centres[classes].shape), classes)


def along_an_axis(
    seed: int, groups: int = 2, columns: int = 2, ratio: float = 1, rows: int = 600
) -> Table:
    """Blobs 12 sigma apart in the first column."""
    centres = np.outer(12.0 * np.arange(groups), np.eye(columns)[0])
    return blobs_at(centres, np.random.default_rng([2, seed]), rows, ratio)


def _shape(kind: str, generator, rows: int, ratio: float) -> Table:
    from sklearn.datasets import make_circles, make_moons

    seed = int(generator.integers(2**31))
    if kind == "moons":
        return Table(*make_moons(rows, noise=0.05, random_state=seed))
    if kind == "rings":
        return Table(*make_circles(rows, noise=0.04, factor=0.5, random_state=seed))
    if kind == "axis":
        return along_an_axis(seed, *generator.integers(2, 4, 2), ratio, rows)
    if kind == "grid":
        return blobs_at(12.0 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), generator, rows, ratio)
    size = generator.integers(2, 9), generator.integers(2, 11)
    return blobs_at(generator.uniform(-15, 15, size), generator, rows, ratio)


def plain_case(seed: int, rows: int = 600, ratio: float | None = None) -> Table:
    """Well-separated groups with a size ratio of up to 3. The seed picks among `SHAPES`."""
    generator = np.random.default_rng([3, seed])
    while True:
        table = _shape(
            SHAPES[seed % len(SHAPES)], generator, rows, ratio or generator.uniform(1, 3)
        )
        if is_well_separated(table):
            return table


def survey(rows: int, columns: int, groups: int = 30, seed: int = 0, tails: float = 30) -> Table:
    """Overlapping groups in at most 8 hidden dimensions, seen through noisy columns.

    `tails` is the degrees of freedom of each group's Student's t.
    """
    generator, hidden = np.random.default_rng([4, seed]), min(columns, 8)
    classes = generator.integers(0, groups, rows)
    centres = generator.normal(size=(groups, hidden)) * 2 * groups ** (1 / hidden)
    x = centres[classes] + generator.standard_t(tails, (rows, hidden))
    if columns > hidden:
        x = x @ generator.normal(size=(hidden, columns)) + 0.5 * generator.normal(
            size=(rows, columns)
        )
    return Table(x, classes)


def _sizes(generator, rows: int, groups: int) -> np.ndarray:
    """Each row's group, with log-normal sizes."""
    weights = generator.lognormal(0, 0.8, groups)
    return generator.choice(groups, rows, p=weights / weights.sum())


def open_clusters(rows: int, groups: int, seed: int = 0) -> Table:
    """Clusters in a tilted, turning disc: two sky angles, a parallax and two proper motions."""
    generator = np.random.default_rng([10, seed])
    classes, kpc = _sizes(generator, rows, groups), generator.lognormal(0.5, 0.6, groups)
    longitude, latitude = generator.uniform(0, 2 * np.pi, groups), generator.laplace(0, 0.06 / kpc)
    angles = np.degrees([longitude, 1.1 * np.sin(longitude) + latitude])
    motions = 3 * np.array([np.sin(2 * longitude), np.cos(longitude) - 1])
    motions += generator.normal(0, 2.5 / kpc, (2, groups))
    centres = np.vstack([angles, 1 / kpc, motions]).T
    widths = np.outer(1 / kpc, [0.2, 0.2, 0.005, 0.1, 0.1]) + np.array([0, 0, 0.06, 0.08, 0.08])
    return Table(centres[classes] + widths[classes] * generator.standard_t(5, (rows, 5)), classes)


def streams(rows: int, groups: int, seed: int = 0) -> Table:
    """Short, thin, bent arcs that point any way in six columns."""
    generator = np.random.default_rng([11, seed])
    classes, along = _sizes(generator, rows, groups), generator.normal(size=(rows, 1))
    centres, tangents, bends = generator.normal(size=(3, groups, 6))[:, classes]
    arcs = centres + 0.12 * along * tangents + 0.03 * along**2 * bends
    return Table(arcs + generator.normal(0, 0.07, (rows, 6)), classes)


def with_many_groups(result: Result, groups: int, rows: int) -> Result:
    """A small run with made-up rows and refits in place of its own, to try what follows a run."""
    generator, columns = np.random.default_rng(5), result.table.shape[1]
    labels = np.arange(rows, dtype=np.int32) % groups
    table = generator.uniform(0, 30 * groups**0.5, (groups, columns))[labels]
    table += generator.normal(size=table.shape)
    refits = []
    for world in range(result.worlds.n_fits):
        drawn = np.flatnonzero(generator.random(rows) < 0.8)
        strays = generator.random(len(drawn)) < 0.1
        own = np.unique((labels[drawn] + strays) % groups, return_inverse=True)[1]
        refits.append(Refit(drawn, own, cluster_medians(table[drawn], own), world, ""))
    with CpuEngine(1) as engine:
        worlds = weigh_refits(engine, labels, refits, measured=False, began=0)
    layout, every_row = table[:, :2].astype(np.float32), np.arange(rows)
    large = replace(
        result,
        **dict.fromkeys(("labels", "default_labels"), labels),
        **dict.fromkeys(("kept_rows", "representatives"), every_row),
        **dict.fromkeys(("embedding", "map"), layout),
        strengths=generator.random(rows, np.float32),
        table=table,
        left_out=np.zeros(rows, np.int8),
        worlds=worlds,
        parts=None,
        hierarchy=None,
        provenance=result.provenance | {"n_input_rows": rows, "n_kept_rows": rows},
    )
    return concluded(large)
