"""The two densities of the local mixture: a clump seen through each row's errors, and the field.

All but `moments` take many at once, along leading axes.
"""

from typing import NamedTuple, Self

import numpy as np

from starfold_gpu.method.clumps.small_algebra import centre_and_scatter, steadied

# A halo's variance over its core's in one column, and its share of the rows: what is assumed, with
# the weight of `PRIOR_ROWS`, and the most that is allowed.
USUAL_STRETCH, MOST_STRETCH = 2.0, 4.0
USUAL_HALO, MOST_HALO = 0.3, 0.5
PRIOR_ROWS = 3.0


class Gaussian(NamedTuple):
    centre: np.ndarray
    scatter: np.ndarray


class Residuals(NamedTuple):
    """Of weighted rows from a Gaussian. A row's *pull* is its precision times its offset."""

    weight: np.ndarray  # summed
    squared_weight: np.ndarray
    pull: np.ndarray  # this and the others are means
    squared_pull: np.ndarray
    precision: np.ndarray


def outer(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[..., None] * second[..., None, :]


def diagonal(matrices: np.ndarray) -> np.ndarray:
    return matrices.diagonal(0, -2, -1)


def moments(points: np.ndarray, weights: np.ndarray) -> Gaussian:
    return Gaussian(*centre_and_scatter(points, weights))


def deconvolve(parts: Gaussian, found: Residuals) -> Gaussian:
    """One step of extreme deconvolution (Bovy, Hogg and Roweis 2011).

    The parts, which are along the first axis, share their centre.
    """
    count = found.weight.sum(axis=0)
    shares = (found.weight / count)[..., None, None]
    pull, precision = (np.sum(shares * own, 0) for own in (found.pull[..., None], found.precision))
    shift = np.linalg.solve(precision, pull)
    left = found.pull - (found.precision @ shift)[..., 0]
    observed = found.squared_pull - outer(found.pull, found.pull) + outer(left, left)
    scatter = parts.scatter + parts.scatter @ (observed - found.precision) @ parts.scatter
    return Gaussian(
        parts.centre + shift[..., 0], np.array([steadied(own, count) for own in scatter])
    )


class Profile(NamedTuple):
    """A Gaussian core in a halo that is stretched along each column, as on the sky it mostly is."""

    centre: np.ndarray
    scatter: np.ndarray  # of the core
    stretch: np.ndarray
    halo_share: np.ndarray

    @classmethod
    def around(cls, core: Gaussian) -> Self:
        return cls(*core, np.full_like(core.centre, USUAL_STRETCH), np.array(USUAL_HALO))

    @property
    def parts(self) -> Gaussian:
        """The core and the halo."""
        halo = self.scatter * np.sqrt(outer(self.stretch, self.stretch))
        return Gaussian(np.stack([self.centre] * 2), np.stack([self.scatter, halo]))

    @property
    def shares(self) -> np.ndarray:
        return np.stack([1 - self.halo_share, self.halo_share])

    def improved(self, found: Residuals) -> Self:
        (centre, _), (core, halo) = deconvolve(self.parts, found)
        count, in_halo = found.weight.sum(axis=0), found.weight[1]
        stretch = diagonal(halo) / diagonal(self.scatter)
        stretch = np.clip(_with_prior(stretch, in_halo[..., None], USUAL_STRETCH), 1, MOST_STRETCH)
        unstretched = halo / np.sqrt(outer(stretch, stretch))
        scatter = core + (in_halo / count)[..., None, None] * (unstretched - core)
        share = np.minimum(_with_prior(in_halo / count, count, USUAL_HALO), MOST_HALO)
        return type(self)(centre, scatter, stretch, share)


def _with_prior(value: np.ndarray, rows: np.ndarray, usual: float) -> np.ndarray:
    return (rows * value + PRIOR_ROWS * usual) / (rows + PRIOR_ROWS)


def tapered_field(taper: Gaussian, offsets: Residuals) -> Gaussian:
    """The field times a taper, from the tapered rows' offsets from the taper's centre.

    A field whose logarithm is quadratic, times a Gaussian taper, is a Gaussian. So the moments of
    the tapered rows give its slope and curvature (Hjort and Jones 1996).
    """
    axes, mean = taper.centre.shape[-1], offsets.pull
    flat = (axes / (axes + offsets.weight**2 / offsets.squared_weight))[..., None]  # the prior's
    scatter = offsets.squared_pull - outer(mean, mean) + outer(flat * mean, flat * mean)
    return Gaussian(
        taper.centre + (1 - flat) * mean, scatter + flat[..., None] * (taper.scatter - scatter)
    )
