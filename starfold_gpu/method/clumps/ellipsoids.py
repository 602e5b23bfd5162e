"""Ellipsoids, and the Mahalanobis distances from them to points and to boxes."""

from typing import Annotated, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    F64,
    I32,
    Array,
    Lanes,
    device_function,
    each_lane,
    f32,
    f64,
    fma,
    kernel,
    scratch,
    sqrt,
    unrolled,
    where,
)
from starfold_gpu.fitting.primitives.algebra import invert_cholesky
from starfold_gpu.fitting.primitives.arithmetic import FAR, INFINITY
from starfold_gpu.fitting.primitives.kdtree import coordinate_at
from starfold_gpu.fitting.primitives.wide_tree import (
    WideTrees,
)
from starfold_gpu.method.execution.budget import CLUMP_COLUMNS

LEAST_VARIANCE = 1e-14  # float32 resolves no less, and squared distances stay finite
MARGIN = 0.001  # so that rounding never lifts a box's distance above that of a row in it
_TERMS = CLUMP_COLUMNS + 1
METRIC_TERMS = CLUMP_COLUMNS * _TERMS
_TINY = np.float32(1e-30)


class Ellipsoids(NamedTuple):
    tables: Annotated[I32, "ellipsoid"]  # the table of the batch that each lies in
    centres: Annotated[F32, "ellipsoid axis"]
    covariances: Annotated[F64, "ellipsoid axis axis"]


class Metrics(NamedTuple):
    whiteners: Annotated[F32, "ellipsoid axis axis"]  # upper triangular
    scales: Annotated[F32, "ellipsoid axis"]  # 1 over each axis's standard deviation
    couplings: Annotated[F32, "ellipsoid axis axis"]  # correlations, folded into the lower triangle


@kernel()
def bound_metrics(_: int, own: int, ellipsoids: Ellipsoids, metrics: Metrics) -> None:
    """Each axis's scale and the correlations, which bound a Mahalanobis distance from below."""
    covariance, couplings = ellipsoids.covariances[own], metrics.couplings[own]
    for axis in range(covariance.shape[0]):
        metrics.scales[own, axis] = f32((1.0 - MARGIN) / sqrt(covariance[axis, axis]))
        for other in range(covariance.shape[0]):
            product = sqrt(covariance[axis, axis] * covariance[other, other])
            couplings[axis, other] = f32(
                f64(2 * (other < axis)) * covariance[axis, other] / product
            )
        couplings[axis, axis] = f32(1.0 + MARGIN)


@device_function
def least_distances(
    trees: WideTrees, table: int, first: int, ellipsoids: Ellipsoids, metrics: Metrics, own: int
) -> Lanes:
    """No more than the squared Mahalanobis distance of any point in each lane's box.

    With s the scaled gap from the centre to the box, every point x in it has s.x >= s.s. So by the
    Cauchy-Schwarz inequality that distance is at least (s.s)^2 / s.Rs, for correlations R.
    """
    square, coupled = each_lane(f32(0)), each_lane(_TINY)
    gaps = scratch(CLUMP_COLUMNS, square)
    for axis in unrolled(ellipsoids.centres.shape[1]):
        centre = ellipsoids.centres[own, axis]
        lower = coordinate_at(trees.lower[table], first, axis)
        upper = coordinate_at(trees.upper[table], first, axis)
        gaps[axis] = (max(lower, min(centre, upper)) - centre) * metrics.scales[own, axis]
        row = each_lane(f32(0))
        for other in unrolled(axis + 1):
            row = fma(gaps[other], metrics.couplings[own, axis, other], row)
        square, coupled = fma(gaps[axis], gaps[axis], square), fma(gaps[axis], row, coupled)
    return where(square <= FAR, square / coupled * square, INFINITY)  # a box may be empty


@device_function
def copy_metric(metric: Array, ellipsoids: Ellipsoids, metrics: Metrics, own: int) -> None:
    """Each column of the whitener, and then the centre's value. A GPU keeps them in registers."""
    for column in unrolled(ellipsoids.centres.shape[1]):
        for axis in unrolled(column + 1):
            metric[column * _TERMS + axis] = metrics.whiteners[own, axis, column]
        metric[column * _TERMS + column + 1] = ellipsoids.centres[own, column]


@device_function
def point_distances(points: Array, first: int, metric: Array) -> Lanes:
    """Squared, to a point in each lane. `metric` is as `copy_metric` left it."""
    total = each_lane(f32(0))
    offsets = scratch(CLUMP_COLUMNS, total)
    for column in unrolled(points.shape[1]):
        offsets[column] = (
            coordinate_at(points, first, column) - metric[column * _TERMS + column + 1]
        )
        whitened = each_lane(f32(0))
        for axis in unrolled(column + 1):
            whitened = fma(offsets[axis], metric[column * _TERMS + axis], whitened)
        total = fma(whitened, whitened, total)
    return total


def find_metrics(engine: Engine, ellipsoids: Ellipsoids) -> Metrics:
    shape = count, axes, _ = ellipsoids.covariances.shape
    metrics = Metrics(*(engine.empty(own, np.float32) for own in (shape, (count, axes), shape)))
    bases = engine.full(shape, 0, np.float64)
    engine.launch(invert_cholesky, (count, 1), ellipsoids.covariances, bases, metrics.whiteners)
    engine.launch(bound_metrics, (1, count), ellipsoids, metrics)
    return metrics
