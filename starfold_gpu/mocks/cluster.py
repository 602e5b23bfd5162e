"""An open cluster among the stars of the disc, as Gaia sees them."""

from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.checks import integer

CENTRE, HALF_WIDTH = (112.0, -15.0), 0.3  # of the field, in degrees
FAINTEST = 18.5  # G
KM_S = 4.74  # for 1 mas/yr at 1 kpc

DISTANCE, MOTION = 2.0, (-2.4, 1.9)  # of the cluster: kpc, mas/yr
SCALE_RADIUS, DISPERSION = 0.04, 0.6  # degrees, km/s
TURN_OFF = 0.5  # absolute G

# A rough main sequence, as absolute G and BP-RP.
MAIN_SEQUENCE = (
    (0.0, 1.5, 2.5, 3.5, 4.7, 6.0, 7.5, 9.0),
    (-0.1, 0.05, 0.35, 0.6, 0.82, 1.1, 1.65, 2.2),
)
RED_CLUMP = 0.5, 1.2
EXTINCTION = 0.35  # in G, for each kpc. The reddening is half of it.

UNITS = {
    **dict.fromkeys(("ra", "dec"), "deg"),
    **dict.fromkeys(("parallax", "parallax_error"), "mas"),
    **dict.fromkeys(("pmra", "pmra_error", "pmdec", "pmdec_error"), "mas/yr"),
    **dict.fromkeys(("phot_g_mean_mag", "bp_rp"), "mag"),
}


class Stars(NamedTuple):
    """Their true values."""

    offset: np.ndarray  # from the centre, in degrees on the sky
    distance: np.ndarray
    motion: np.ndarray
    magnitude: np.ndarray
    colour: np.ndarray


def _faintest_absolute(distance: Any) -> Any:
    return FAINTEST - 5 * np.log10(100 * distance) - EXTINCTION * distance


def _photometry(
    distance: np.ndarray, brightest: float, giants: float, scatter: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Dwarfs grow more numerous down to the survey's limit. `giants` is the red clump's share."""
    count, limit = len(distance), _faintest_absolute(distance)
    absolute = brightest + (limit - brightest) * rng.power(1.8, count)
    colour, giant = np.interp(absolute, *MAIN_SEQUENCE), rng.random(count) < giants
    absolute[giant], colour[giant] = rng.normal(RED_CLUMP, (0.15, 0.03), (giant.sum(), 2)).T
    return absolute + FAINTEST - limit, rng.normal(colour + EXTINCTION * distance / 2, scatter)


def _cluster(count: int, rng: np.random.Generator) -> Stars:
    enclosed, angle = rng.uniform(0, 0.97, count), rng.uniform(0, 2 * np.pi, count)
    radius = SCALE_RADIUS * np.sqrt(enclosed / (1 - enclosed))  # Plummer's profile, in projection
    distance = np.full(count, DISTANCE)
    return Stars(
        (radius * [np.cos(angle), np.sin(angle)]).T,
        distance,
        rng.normal(MOTION, DISPERSION / KM_S / DISTANCE, (count, 2)),
        *_photometry(distance, TURN_OFF, 0.02, 0.02, rng),
    )


def _field(count: int, rng: np.random.Generator) -> Stars:
    distance = np.minimum(0.2 + rng.gamma(3.5, 0.65, count), 8)
    peculiar = rng.normal((-3, -3), (22, 18), (count, 2)) / KM_S / distance[:, None]
    return Stars(
        rng.uniform(-HALF_WIDTH, HALF_WIDTH, (count, 2)),
        distance,
        peculiar + np.array([-1.2, 1.8]),
        *_photometry(distance, 1.0, 0.08, 0.1, rng),
    )


def _observed(stars: Stars, rng: np.random.Generator) -> dict[str, np.ndarray]:
    error = np.hypot(0.012, 0.07 * 10 ** (0.25 * (stars.magnitude - 17)))
    true = {"parallax": 1 / stars.distance, "pmra": stars.motion[:, 0], "pmdec": stars.motion[:, 1]}
    columns = {
        "ra": CENTRE[0] + stars.offset[:, 0] / np.cos(np.radians(CENTRE[1])),
        "dec": CENTRE[1] + stars.offset[:, 1],
    }
    for name, values in true.items():
        own = error * rng.lognormal(0, 0.1, len(error))
        columns |= {name: rng.normal(values, own), f"{name}_error": own}
    return columns | {"phot_g_mean_mag": stars.magnitude, "bp_rp": stars.colour}


def mock_cluster_field(n_field: int = 3000, n_members: int = 150, *, random_state: int = 0) -> Any:
    """Generate an open cluster in a field of disc stars, under the Gaia archive's column names.

    The cluster is a Plummer sphere at 2 kpc, with a proper motion of (-2.4, 1.9) mas/yr and a
    velocity dispersion of 0.6 km/s. The field is 0.6 degrees wide, and reaches G = 18.5. Errors
    grow with magnitude, roughly as Gaia's do. It is no model for science.

    Parameters
    ----------
    n_field : int, default 3000
        The number of field stars.
    n_members : int, default 150
        The number of the cluster's stars. With 0 there is no cluster.
    random_state : int, default 0
        The seed.

    Returns
    -------
    astropy.table.Table
        ``source_id``, ``ra`` and ``dec``; ``parallax``, ``pmra`` and ``pmdec``, each with its
        ``_error``; ``phot_g_mean_mag`` and ``bp_rp``; and the true ``kind``, "cluster" or "field".

    Examples
    --------
    >>> import starfold_gpu as starfold
    >>> stars = starfold.mock_cluster_field()
    >>> len(stars), int((stars["kind"] == "cluster").sum())
    (3150, 150)
    """
    from astropy.table import Table

    rng = np.random.default_rng(integer("random_state", random_state, 0))
    counts = integer("n_field", n_field, 0), integer("n_members", n_members, 0)
    both = zip(_field(counts[0], rng), _cluster(counts[1], rng), strict=True)
    stars = Table(_observed(Stars(*map(np.concatenate, both)), rng), units=UNITS)
    stars["kind"] = np.repeat(["field", "cluster"], counts)
    stars = stars[rng.permutation(len(stars))]
    stars.add_column(np.arange(1, len(stars) + 1), 0, "source_id")
    return stars
