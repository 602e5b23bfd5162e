"""Each round of the search fits its ellipsoids to the rows that were nearest in the last."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    F64,
    I32,
    I64,
    f32,
    f64,
    kernel,
)
from starfold_gpu.fitting.primitives.algebra import split
from starfold_gpu.fitting.primitives.arithmetic import (
    FAR,
    exp,
    key_row,
    key_value,
    log,
)
from starfold_gpu.method.clumps.background import TINY
from starfold_gpu.method.clumps.ellipsoids import LEAST_VARIANCE, Ellipsoids, Metrics

FITTED_RUN = 1024  # rows that one thread sums
# In rows for each axis: the pull of a fit towards no correlations, and towards the last shape.
UNCORRELATED, UNCHANGED = 6.0, 0.5


class Earlier(NamedTuple):
    """The last round's shapes and lists, and which of them go on."""

    shapes: Annotated[F64, "earlier axis axis"]
    whiteners: Annotated[F32, "earlier axis axis"]
    keys: Annotated[I64, "earlier rank"]
    kept: Annotated[I32, "ellipsoid"]


@kernel()
def sum_points(
    own: int,
    item: int,
    points: Annotated[F32, "table row axis"],
    earlier: Earlier,
    size: int,
    ellipsoids: Ellipsoids,
    sums: Annotated[F64, "ellipsoid run axis"],
) -> None:
    """The sum of each run of the `size` nearest rows."""
    table, keys = points[ellipsoids.tables[own]], earlier.keys[earlier.kept[own]]
    run, axis = split(item, points.shape[2])
    total = 0.0
    for rank in range(run * FITTED_RUN, min((run + 1) * FITTED_RUN, size)):
        total += f64(table[key_row(keys[rank]), axis])
    sums[own, run, axis] = total


@kernel()
def find_centres(
    own: int,
    axis: int,
    sums: Annotated[F64, "ellipsoid run axis"],
    size: int,
    ellipsoids: Ellipsoids,
) -> None:
    """Their mean."""
    total = 0.0
    for run in range(sums.shape[1]):
        total += sums[own, run, axis]
    ellipsoids.centres[own, axis] = f32(total / f64(size))


@kernel()
def sum_products(
    own: int,
    item: int,
    points: Annotated[F32, "table row axis"],
    earlier: Earlier,
    size: int,
    ellipsoids: Ellipsoids,
    sums: Annotated[F64, "ellipsoid run axis axis"],
) -> None:
    """Each run's sum of the products of their offsets from it, for one pair of axes."""
    run, pair = split(item, points.shape[2] * points.shape[2])
    axis, other = split(pair, points.shape[2])
    if other <= axis:
        table, keys = points[ellipsoids.tables[own]], earlier.keys[earlier.kept[own]]
        centre, total = ellipsoids.centres[own], 0.0
        for rank in range(run * FITTED_RUN, min((run + 1) * FITTED_RUN, size)):
            point = table[key_row(keys[rank])]
            total += f64(point[axis] - centre[axis]) * f64(point[other] - centre[other])
        sums[own, run, axis, other] = total


@kernel()
def find_covariances(
    own: int,
    pair: int,
    sums: Annotated[F64, "ellipsoid run axis axis"],
    size: int,
    ellipsoids: Ellipsoids,
) -> None:
    """And their covariance."""
    axis, other = split(pair, sums.shape[2])
    total = 0.0
    for run in range(sums.shape[1]):
        total += sums[own, run, max(axis, other), min(axis, other)]
    ellipsoids.covariances[own, axis, other] = total / f64(size - 1)


@kernel()
def steady_shapes(_: int, own: int, earlier: Earlier, size: int, ellipsoids: Ellipsoids) -> None:
    """Hold a covariance back from fitting the noise of its `size` rows."""
    last, covariance = earlier.kept[own], ellipsoids.covariances[own]
    whitener, axes = earlier.whiteners[last], covariance.shape[0]
    growth = 0.0  # the mean variance, in the last metric
    for column in range(axes):
        for axis in range(column + 1):
            for other in range(column + 1):
                weight = f64(whitener[axis, column]) * f64(whitener[other, column])
                growth += weight * covariance[axis, other] / f64(axes)
    correlated = f64(size) / (f64(size) + UNCORRELATED * f64(axes))
    changed = f64(size) / (f64(size) + UNCHANGED * f64(axes))
    for axis in range(axes):
        for other in range(axes):
            fitted = covariance[axis, other] * (1.0 if axis == other else correlated)
            held = growth * earlier.shapes[last, axis, other]
            covariance[axis, other] = changed * fitted + (1.0 - changed) * held
        covariance[axis, axis] += LEAST_VARIANCE


@kernel()
def guess_radii(
    _: int, own: int, earlier: Earlier, metrics: Metrics, radii: Annotated[F32, "ellipsoid"]
) -> None:
    """The squared radius that holds 8 / 5 of the last list's rows, if they go on as a power law.

    That is a little more than the next list needs. The new metric gives a volume another radius.
    """
    last, axes, logs = earlier.kept[own], earlier.whiteners.shape[1], 0.0
    for axis in range(axes):
        logs += log(f64(metrics.whiteners[own, axis, axis]))
        logs -= log(f64(earlier.whiteners[last, axis, axis]))
    keys = earlier.keys[last]
    inner = f64(key_value(keys[keys.shape[0] * 5 // 8]))
    outer = f64(key_value(keys[keys.shape[0] - 1]))
    radii[own] = f32(min(outer * outer / (inner + TINY) * exp(2.0 * logs / f64(axes)), f64(FAR)))


def refit(engine: Engine, points: Any, earlier: Earlier, size: int, ellipsoids: Ellipsoids) -> None:
    """Fill in each one's centre and shape from the first `size` rows of its earlier list."""
    (count, axes), runs = ellipsoids.centres.shape, -(-size // FITTED_RUN)
    sums = engine.empty((count, runs, axes), np.float64)
    engine.launch(sum_points, (count, runs * axes), points, earlier, size, ellipsoids, sums)
    engine.launch(find_centres, (count, axes), sums, size, ellipsoids)
    sums = engine.empty((count, runs, axes, axes), np.float64)
    engine.launch(sum_products, (count, runs * axes**2), points, earlier, size, ellipsoids, sums)
    engine.launch(find_covariances, (count, axes**2), sums, size, ellipsoids)
    engine.launch(steady_shapes, (1, count), earlier, size, ellipsoids)
