"""The Milky Way's two discs and its halo, as a spectroscopic survey near the Sun sees them."""

from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.checks import integer

SOLAR_RADIUS, CIRCULAR_SPEED = 8.2, 230.0  # kpc, km/s
ABUNDANCE_ERROR = 0.02  # dex


class Population(NamedTuple):
    """Each pair is a mean and a standard deviation."""

    share: float
    fe_h: tuple[float, float]
    mg_fe: tuple[float, float]
    mg_slope: float  # of [Mg/Fe] with [Fe/H]
    age: tuple[float, float]  # Gyr
    rotation: float  # km/s
    dispersions: tuple[float, float, float]  # km/s: radial, azimuthal and vertical
    height: float  # kpc


POPULATIONS = {
    "thin disc": Population(
        0.70, (-0.05, 0.2), (0.04, 0.025), -0.12, (5, 2), 222, (35, 23, 18), 0.3
    ),
    "thick disc": Population(
        0.24, (-0.5, 0.2), (0.29, 0.03), -0.15, (10.5, 1.2), 180, (63, 42, 40), 0.8
    ),
    "halo": Population(0.06, (-1.4, 0.3), (0.22, 0.06), -0.12, (11.5, 1), 10, (150, 70, 75), 2.0),
}


def orbits(position: np.ndarray, velocity: np.ndarray) -> dict[str, np.ndarray]:
    """In a spherical potential with a flat rotation curve, where all three have a closed form."""
    from scipy.special import lambertw

    momentum = np.cross(position, velocity)
    total, radius = np.linalg.norm(momentum, axis=1), np.linalg.norm(position, axis=1)
    guiding = total / CIRCULAR_SPEED
    # At a turning point r, u = (guiding / r)^2 solves u - ln(u) = level.
    level = np.square(velocity).sum(axis=1) / CIRCULAR_SPEED**2 + 2 * np.log(radius / guiding)
    apocentre, pericentre = (
        (-lambertw(-np.exp(-level), branch).real) ** -0.5 for branch in (0, -1)
    )
    return {
        "L_z": momentum[:, 2],
        "J_z": total - np.abs(momentum[:, 2]),
        "ecc": (apocentre - pericentre) / (apocentre + pericentre),
    }


def _draw(own: Population, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    fe_h = rng.normal(*own.fe_h, count)
    mg_fe = rng.normal(*own.mg_fe, count) + own.mg_slope * (fe_h - own.fe_h[0])
    position = rng.normal((SOLAR_RADIUS, 0, 0), (0.7, 0, own.height), (count, 3))
    velocity = rng.normal((0, own.rotation, 0), own.dispersions, (count, 3))
    return {
        "fe_h": rng.normal(fe_h, ABUNDANCE_ERROR),
        "mg_fe": rng.normal(mg_fe, ABUNDANCE_ERROR),
        **orbits(position, velocity),
        "age": np.abs(rng.normal(*own.age, count)),
    }


def mock_populations(n_stars: int = 2000, *, random_state: int = 0) -> Any:
    """Generate stars of the thin disc, the thick disc and the halo, in abundances and orbits.

    They are 70%, 24% and 6% of the stars. Each population is Gaussian in abundances, age, position
    and velocity, with round values like the Milky Way's. Abundances have errors of 0.02 dex, and
    orbits are those of a spherical potential with a flat rotation curve. It is no model for
    science.

    Parameters
    ----------
    n_stars : int, default 2000
        The number of rows.
    random_state : int, default 0
        The seed.

    Returns
    -------
    astropy.table.Table
        ``star``, an identifier; the abundances ``fe_h`` and ``mg_fe``; the angular momentum
        ``L_z``, the vertical action ``J_z`` and the eccentricity ``ecc``; ``age``; and the true
        ``population``.

    Examples
    --------
    >>> import starfold_gpu as starfold
    >>> stars = starfold.mock_populations()
    >>> len(stars), sorted(set(stars["population"].tolist()))
    (2000, ['halo', 'thick disc', 'thin disc'])
    """
    from astropy.table import Table, vstack

    rng = np.random.default_rng(integer("random_state", random_state, 0))
    shares = [own.share for own in POPULATIONS.values()]
    counts = rng.multinomial(integer("n_stars", n_stars, 1), shares)
    units = {"L_z": "kpc km/s", "J_z": "kpc km/s", "age": "Gyr"}
    drawn = zip(POPULATIONS.values(), counts, strict=True)
    stars = vstack([Table(_draw(own, count, rng), units=units) for own, count in drawn])
    stars["population"] = np.repeat(list(POPULATIONS), counts)
    stars = stars[rng.permutation(len(stars))]
    stars.add_column(np.arange(1, len(stars) + 1), 0, "star")
    return stars
