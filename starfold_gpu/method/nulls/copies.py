"""Structureless copies: each column's values, or a single-peaked version, in a new order."""

from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import F32, F64, I64, f32, kernel, round_up
from starfold_gpu.fitting.primitives.algebra import WIDTH, multiply
from starfold_gpu.fitting.primitives.arithmetic import normal, rank_bits
from starfold_gpu.method.nulls.single_peak import single_peaked

SINGLE_PEAKED = "unimodal_copula"
FAMILIES = ("gaussian_copula", "independent_marginals", SINGLE_PEAKED)
SMALLEST_EIGENVALUE = 1e-8
_ROW_BITS = 31


def deciding_family[Family: str | None](family: Family, is_consensus: bool) -> Family | str:
    """A consensus is judged against single-peaked copies, whichever family was asked for."""
    return SINGLE_PEAKED if family and is_consensus else family


def normal_scores(column: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri

    _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    return ndtri((np.cumsum(counts) - counts / 2) / len(column))[level]


def ledoit_wolf(scores: np.ndarray) -> tuple[np.ndarray, float]:
    """The covariance shrunk towards a multiple of the identity, and by what share.

    scikit-learn has this too, but importing it would double the wait for a run's first fit.
    """
    centred = scores - scores.mean(axis=0)
    rows, columns = centred.shape
    sample = centred.T @ centred / rows
    target = np.trace(sample) / columns * np.eye(columns)
    distance = np.square(sample - target).sum()
    noise = (np.square(np.square(centred).sum(axis=1)).mean() - np.square(sample).sum()) / rows
    shrinkage = float(np.clip(noise / distance, 0, 1)) if distance > 0 else 0.0
    return (1 - shrinkage) * sample + shrinkage * target, shrinkage


def _unit_diagonal(covariance: np.ndarray) -> np.ndarray:
    deviations = np.sqrt(np.maximum(np.diag(covariance), np.finfo(float).tiny))
    correlation = covariance / deviations / deviations[:, None]
    np.fill_diagonal(correlation, 1)
    return correlation


def copula_correlation(engine: Engine, matrix: np.ndarray) -> np.ndarray:
    covariance, shrinkage = ledoit_wolf(np.array(engine.map_on_host(normal_scores, matrix.T)).T)
    correlation = _unit_diagonal(covariance)
    if shrinkage / len(correlation) > SMALLEST_EIGENVALUE:  # a bound on the least eigenvalue
        return correlation
    values, vectors = np.linalg.eigh(correlation)
    return _unit_diagonal((vectors * np.maximum(values, SMALLEST_EIGENVALUE)) @ vectors.T)


@kernel()
def list_columns(
    _: int, row: int, table: Annotated[F64, "one row column"], columns: Annotated[F64, "column row"]
) -> None:
    """Transpose the table, so that each column can be sorted: columns[c, i] = table[i, c]."""
    for column in range(columns.shape[0]):
        columns[column, row] = table[0, row, column] + 0.0  # sorts may order -0 and 0 either way


@kernel()
def draw_normals(_: int, row: int, seed: int, normals: Annotated[F32, "one row column"]) -> None:
    """Independent standard normals from a counter-based generator: z[i, c] = normal(seed, c, i)."""
    for column in range(normals.shape[2]):
        normals[0, row, column] = f32(normal(seed, column, row))


@kernel()
def key_latent(
    column: int,
    row: int,
    latent: Annotated[F32, "one row padded_column"],
    keys: Annotated[I64, "column row"],
) -> None:
    """Keys whose sort is an argsort of each latent column: key = (value's ordered bits, row).

    The latent table is z L^T, where L L^T is the Gaussian copula's correlation matrix.
    """
    keys[column, row] = (rank_bits(latent[0, row, column]) << _ROW_BITS) | row


@kernel()
def deal_values(
    column: int,
    rank: int,
    ascending: Annotated[F64, "column row"],
    keys: Annotated[I64, "column row"],
    copy: Annotated[F64, "one row column"],
) -> None:
    """Iman and Conover's reordering: each column's values take the ranks of its latent column.

    copy[i, c] = ascending[c, rank of latent[i, c] in column c]
    """
    copy[0, keys[column, rank] & ((1 << _ROW_BITS) - 1), column] = ascending[column, rank]


class Copier:
    """One family, fitted to one table. `table` is `matrix` on the device, with a leading axis."""

    def __init__(self, engine: Engine, matrix: np.ndarray, table: Any, family: str) -> None:
        rows, columns = matrix.shape
        independent = family == "independent_marginals"
        root = np.linalg.cholesky(
            np.eye(columns) if independent else copula_correlation(engine, matrix)
        )
        mixing = np.pad(root.T, ((0, 0), (0, round_up(columns, WIDTH) - columns)))
        self._engine, self._mixing = engine, engine.upload(mixing[None], np.float32)
        if family == SINGLE_PEAKED:
            self._ascending = engine.upload(engine.map_on_host(single_peaked, matrix.T), np.float64)
        else:
            self._ascending = engine.empty((columns, rows), np.float64)
            engine.launch(list_columns, (1, rows), table, self._ascending)
            engine.sort(self._ascending)

    def draw(self, seed: int) -> Any:
        """A copy on the device, with shape (1, row, column)."""
        engine, (columns, rows) = self._engine, self._ascending.shape
        normals = engine.empty((1, rows, columns), np.float32)
        keys = engine.empty((columns, rows), np.int64)
        copy = engine.empty(normals.shape, np.float64)
        engine.launch(draw_normals, (1, rows), seed, normals)
        engine.launch(key_latent, keys.shape, multiply(engine, normals, self._mixing), keys)
        engine.sort(keys)
        engine.launch(deal_values, keys.shape, self._ascending, keys, copy)
        return copy
