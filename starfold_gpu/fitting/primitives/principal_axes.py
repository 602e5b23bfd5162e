"""A table's principal directions, by subspace iteration."""

from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import F32, f32, kernel
from starfold_gpu.fitting.primitives.algebra import moments, multiply, orthonormalise
from starfold_gpu.fitting.primitives.arithmetic import uniform

POWER_ROUNDS = 6
OUTLIER = np.float32(10)  # so that one far row does not take a principal axis for itself
NOISE = 1e-3  # seeds the axes beyond the table's rank


@kernel()
def clip_outliers(
    subset: int,
    row: int,
    scaled: Annotated[F32, "subset row column"],
    clipped: Annotated[F32, "subset row column"],
) -> None:
    """clipped = clip(scaled, -OUTLIER, OUTLIER)."""
    for column in range(scaled.shape[2]):
        clipped[subset, row, column] = max(-OUTLIER, min(scaled[subset, row, column], OUTLIER))


@kernel()
def add_noise(subset: int, row: int, axes: Annotated[F32, "subset row axis"], first: int) -> None:
    """Set axis 0 to `first`, and add NOISE * U(-1/2, 1/2), seeded by `first`, to the others."""
    axes[subset, row, 0] = f32(first)
    for axis in range(1, axes.shape[2]):
        axes[subset, row, axis] += f32(NOISE * (uniform(first, axis, row) - 0.5))


@kernel()
def take_sample(
    entry: int,
    index: int,
    points: Annotated[F32, "entry row axis"],
    sample: Annotated[F32, "entry index axis"],
) -> None:
    """sample[i] = points[i * rows // len(sample)]."""
    for axis in range(points.shape[2]):
        sample[entry, index, axis] = points[entry, index * points.shape[1] // sample.shape[1], axis]


def evenly_spaced(engine: Engine, points: Any, size: int) -> Any:
    sample = engine.empty((points.shape[0], size, points.shape[2]), np.float32)
    engine.launch(take_sample, sample.shape[:2], points, sample)
    return sample


def without_outliers(engine: Engine, scaled: Any) -> Any:
    clipped = engine.empty(scaled.shape, np.float32)
    engine.launch(clip_outliers, scaled.shape[:2], scaled, clipped)
    return clipped


def principal_directions(engine: Engine, centred: Any, width: int) -> Any:
    """Of shape (subset, column, direction). Direction 0 is all zeros; the leading ones follow."""
    count, _, columns = centred.shape
    directions = engine.full((count, columns, width), 0, np.float32)
    engine.launch(add_noise, (count, columns), directions, 0)
    projected = None
    for _ in range(POWER_ROUNDS):
        projected = multiply(engine, centred, directions, out=projected)
        directions = orthonormalise(engine, moments(engine, centred, projected))
    return directions
