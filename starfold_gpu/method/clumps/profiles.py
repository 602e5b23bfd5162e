"""The two densities of the local mixture: a clump seen through each row's errors, and the field."""

from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.method.clumps.small_algebra import apply, invert, mean_row, mean_square, steadied

# A halo's variance over its core's in one column, and its share of the rows: what is assumed, with
# the weight of `PRIOR_ROWS`, and the most that is allowed.
USUAL_STRETCH, MOST_STRETCH = 2.0, 4.0
USUAL_HALO, MOST_HALO = 0.3, 0.5
PRIOR_ROWS = 3.0


class Gaussian(NamedTuple):
    centre: np.ndarray
    scatter: np.ndarray


class Residuals(NamedTuple):
    """Of some rows from a Gaussian. Without errors, one precision stands for all."""

    precisions: np.ndarray
    pulls: np.ndarray  # precision times offset
    log_density: np.ndarray


def residuals(model: Gaussian, points: np.ndarray, errors: np.ndarray | None = None) -> Residuals:
    scatters = model.scatter[None] if errors is None else model.scatter + errors
    precisions, logs = invert(scatters)
    pulls, squares = apply(precisions, points - model.centre)
    return Residuals(precisions, pulls, -(logs + points.shape[1] * np.log(2 * np.pi) + squares) / 2)


def mean_of(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if len(values) == 1:
        return values[0]
    return mean_row(values.reshape(len(values), -1), weights).reshape(values.shape[1:])


def moments(points: np.ndarray, weights: np.ndarray) -> Gaussian:
    centre = mean_of(points, weights)
    return Gaussian(centre, steadied(mean_square(points - centre, weights), weights.sum()))


def deconvolve(
    models: list[Gaussian], found: list[Residuals], weights: np.ndarray
) -> list[Gaussian]:
    """One step of extreme deconvolution (Bovy, Hogg and Roweis 2011), with a shared centre."""
    counts = weights.sum(axis=1)
    precisions = np.array([mean_of(f.precisions, w) for f, w in zip(found, weights, strict=True)])
    pulls = np.array([mean_of(f.pulls, w) for f, w in zip(found, weights, strict=True)])
    shift, improved = np.linalg.solve(mean_of(precisions, counts), mean_of(pulls, counts)), []
    for (centre, scatter), own, precision, weight in zip(
        models, found, precisions, weights, strict=True
    ):
        observed = mean_square(own.pulls - apply(own.precisions, shift[None])[0], weight)
        scatter = scatter + scatter @ (observed - precision) @ scatter
        improved.append(Gaussian(centre + shift, steadied(scatter, counts.sum())))
    return improved


class Profile(NamedTuple):
    """A Gaussian core in a halo that is stretched along each column, as on the sky it mostly is."""

    core: Gaussian
    stretch: np.ndarray | float = USUAL_STRETCH
    halo_share: float = USUAL_HALO

    @property
    def parts(self) -> list[Gaussian]:
        widths = np.sqrt(self.stretch)
        return [self.core, Gaussian(self.core.centre, self.core.scatter * np.outer(widths, widths))]

    def densities(self, found: list[Residuals]) -> np.ndarray:
        """Of the core and the halo, at each row."""
        shares = np.array([[1 - self.halo_share], [self.halo_share]])
        return shares * np.exp([own.log_density for own in found])

    def improved(self, found: list[Residuals], weights: np.ndarray) -> "Profile":
        (centre, core), (_, halo) = deconvolve(self.parts, found, weights)
        count, in_halo = weights.sum(), weights[1].sum()
        stretch = _with_prior(
            halo.diagonal() / self.core.scatter.diagonal(), in_halo, USUAL_STRETCH
        )
        stretch = np.clip(stretch, 1, MOST_STRETCH)
        scatter = core + in_halo / count * (halo / np.sqrt(np.outer(stretch, stretch)) - core)
        share = min(_with_prior(in_halo / count, count, USUAL_HALO), MOST_HALO)
        return Profile(Gaussian(centre, scatter), stretch, share)


def _with_prior(value: Any, rows: float, usual: float) -> Any:
    return (rows * value + PRIOR_ROWS * usual) / (rows + PRIOR_ROWS)


def field_density(
    points: np.ndarray, shares: np.ndarray, taper: Gaussian, squares: np.ndarray
) -> np.ndarray:
    """The field's rows per volume at each point, given the field's share of each.

    A field whose logarithm is quadratic, times a Gaussian taper, is a Gaussian. So the moments of
    the tapered rows give its slope and curvature (Hjort and Jones 1996). `squares` are the points'
    distances in the taper.
    """
    weights = (shares + 1e-6) * np.exp(-squares / 2)
    centre, axes = mean_of(points, weights), points.shape[1]
    flat = axes / (axes + weights.sum() ** 2 / np.square(weights).sum())  # the prior's weight
    centre += flat * (taper.centre - centre)
    scatter = (1 - flat) * mean_square(points - centre, weights) + flat * taper.scatter
    tapered = residuals(Gaussian(centre, scatter), points).log_density
    return weights.sum() * np.exp(tapered + squares / 2)
