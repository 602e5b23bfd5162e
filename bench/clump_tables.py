"""Fields, real and generated, with the clumps that they are known to hold."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import Delaunay

from bench.tables import SHARED, load_table
from starfold_gpu.tables.periodic import find_cut, into_turn

ASTROMETRY = ["RA_ICRS", "DE_ICRS", "Plx", "pmRA", "pmDE"]
ERRORS = ["e_Plx", "e_pmRA", "e_pmDE"]
FAINTEST_LISTED = 18
KNOT_IN_NGC2447, KNOT_RADIUS = (116.35, -24.00), 0.02  # distant stars; see the data's own notes


class Field(NamedTuple):
    x: np.ndarray
    truth: np.ndarray  # -1 for the field
    errors: np.ndarray | None = None
    scored: np.ndarray | slice = slice(None)


def _stars(name: str) -> pd.DataFrame:
    stars = pd.read_parquet(SHARED / "data" / "fields" / f"{name}.parquet")
    if name == "blanco1":
        ra = stars["RA_ICRS"].to_numpy()
        stars["RA_ICRS"] = into_turn(ra, 360, find_cut(ra, 360))
    return stars


def _errors(stars: pd.DataFrame) -> np.ndarray:
    return np.pad(stars[ERRORS].to_numpy(float), ((0, 0), (2, 0)))


def real_field(name: str, columns: list[str] = ASTROMETRY, faint: bool = False) -> Field:
    stars = _stars(name)
    if name == "gd1":
        return Field(stars[["phi1", "phi2", "pm_phi1", "pm_phi2"]].to_numpy(), stars.label.values)
    stars["listable"] = stars["Gmag"] < (FAINTEST_LISTED if name.startswith("ngc") else np.inf)
    stars = stars if faint else stars[stars["listable"]]
    errors = _errors(stars) if ERRORS[0] in stars and columns == ASTROMETRY else None
    scored = (stars["listable"] & ~stars["doubtful"]).to_numpy()
    return Field(stars[columns].to_numpy(float), stars["label"].to_numpy(), errors, scored)


def _field_stars(name: str) -> pd.DataFrame:
    return _stars(name).query("label == -1 and not doubtful")


def _laid_over(field: np.ndarray, clumps: list[np.ndarray]) -> Field:
    sizes = [len(field), *map(len, clumps)]
    return Field(np.vstack([field, *clumps]), np.repeat(np.arange(-1, len(clumps)), sizes))


@functools.cache
def _open_clusters() -> list[np.ndarray]:
    x, classes = load_table("gaia")
    return [own for label in np.unique(classes) if len(own := x[classes == label]) >= 100]


def clusters_over(name: str, seed: int, count: int = 10) -> Field:
    """Real clusters moved on the sky into a real field, and thinned to 12-100 stars within it."""
    random, field = np.random.default_rng(seed), _field_stars(name)[ASTROMETRY].to_numpy(float)
    footprint, corners = Delaunay(field[::4, :2]), np.quantile(field[:, :2], [0.1, 0.9], axis=0)
    clusters: list[np.ndarray] = []
    for index in random.permutation(len(_open_clusters())):
        if len(clusters) == count:
            break
        stars = _open_clusters()[index].copy()
        offsets = (stars[:, :2] - stars[0, :2] + 180) % 360 - 180
        offsets[:, 0] *= np.cos(np.radians(stars[0, 1])) / np.cos(np.radians(field[0, 1]))
        stars[:, :2] = offsets - np.median(offsets, axis=0) + random.uniform(*corners)
        stars = stars[footprint.find_simplex(stars[:, :2]) >= 0]
        if len(stars) >= 100:
            size = round(np.exp(random.uniform(np.log(12), np.log(100))))
            clusters.append(random.choice(stars, size, replace=False))
    return _laid_over(field, clusters)


def already_there(name: str, centres: np.ndarray, spreads: np.ndarray) -> set[int]:
    """Which of these clumps are the real ones that `clusters_over` cannot take out of a field.

    A member list lacks the faint and the outlying stars, so these stay behind at its cluster.
    """
    members = _stars(name).query("label == 0")[ASTROMETRY].to_numpy(float)
    at = []
    if len(members):
        reach = np.hypot(spreads, members.std(axis=0))
        at.append((abs(centres - members.mean(axis=0)) < reach).all(axis=1))
    if name == "ngc2447":
        at.append((abs(centres[:, :2] - KNOT_IN_NGC2447) < KNOT_RADIUS).all(axis=1))
    return {int(own.argmax()) for own in at if own.any()}


def group_in_apogee(seed: int, size: int, width: float) -> Field:
    """A Gaussian about one of 2,000 stars, `width` standard deviations wide in each column."""
    random = np.random.default_rng(seed)
    field = random.choice(load_table("apogee").x, 2000, replace=False)
    group = random.normal(field[0], width * field.std(axis=0), (size, field.shape[1]))
    return _laid_over(field, [group])


def measured_clusters(seed: int, count: int = 8) -> Field:
    """Plummer spheres among NGC 103's field stars, each star with the errors of one of those."""
    random, stars = np.random.default_rng(seed), _field_stars("ngc103")
    field, errors, clusters = stars[ASTROMETRY].to_numpy(float), [_errors(stars)], []
    inner = field[(np.abs(field - np.median(field, axis=0))[:, :2] < [0.45, 0.18]).all(axis=1)]
    for centre in random.choice(inner, count):
        size, radius = random.integers(40, 200), random.uniform(0.02, 0.06)
        offsets = random.normal(0, [2.1 * radius, radius, 0.003, 0.06, 0.06], (size, 5))
        offsets[:, :2] /= np.sqrt(random.chisquare(2, (size, 1)))
        own = centre + offsets
        own = own[((own > field.min(axis=0)) & (own < field.max(axis=0)))[:, :2].all(axis=1)]
        errors.append(random.choice(errors[0], len(own)))
        clusters.append(random.normal(own, errors[-1]))
    return _laid_over(field, clusters)._replace(errors=np.vstack(errors))


def wide_survey(rows: int, seed: int) -> Field:
    """A cluster of 20 to 200 stars to every 1,000 rows, over a sky whose area goes with them."""
    random, side = np.random.default_rng(seed), np.sqrt(rows / 10_000)

    def field_stars(count: int) -> np.ndarray:
        parallax = random.lognormal(-0.8, 0.7, (count, 1))
        motion = random.normal([-1, -0.5], 0.5 + 3 * parallax, (count, 2))
        return np.hstack([random.uniform(0, side, (count, 2)), parallax, motion])

    sizes = np.exp(random.uniform(np.log(20), np.log(200), rows // 1000)).astype(int)
    clusters = [
        random.normal(centre, [0.04, 0.04, 0.04, 0.1, 0.1], (size, 5))
        for centre, size in zip(field_stars(len(sizes)), sizes, strict=True)
    ]
    return _laid_over(field_stars(rows - sizes.sum()), clusters)


def _sheet(z: np.ndarray, random: np.random.Generator) -> np.ndarray:
    u, v, w = z[:, :3].T
    bent = np.sin(u) + v**2 / 2, u * w, np.cos(v) + w
    return random.normal(np.column_stack([u, v, w, *bent]), random.uniform(0.01, 0.1))


# Each takes standard normal rows.
HARD_SMOOTH = {
    "heavy tails": lambda z, r: z / np.sqrt(r.chisquare(r.integers(1, 3), (len(z), 1))),
    "funnel": lambda z, r: np.c_[z[:, 0], z[:, 1:] * np.exp(r.uniform(0.7, 1.5) * z[:, :1])],
    "curved sheet": _sheet,
}
PLAIN_SMOOTH = {
    "Gaussian": lambda z, r: z @ r.normal(size=(z.shape[1],) * 2),
    "cube": lambda z, r: r.random(z.shape),
    "banana": lambda z, r: np.c_[z[:, 0] ** 2 + 0.4 * z[:, 1], z[:, 0], z[:, 2:]],
    "log-normal": lambda z, r: np.exp(z + 0.6 * r.normal(size=(len(z), 1))),
    "selection cut": lambda z, r: z[z[:, 0] + z[:, 1] ** 2 > 0.3],
    "rounded": lambda z, r: np.round(2 * z + r.normal(size=(len(z), 1))),
}


def smooth_table(kind: str, seed: int) -> np.ndarray:
    """1,000 to 8,000 rows of 3 to 8 columns."""
    random = np.random.default_rng(seed)
    shape = int(1000 * 8 ** random.random()), random.integers(3, 9)
    return (HARD_SMOOTH | PLAIN_SMOOTH)[kind](random.normal(size=shape), random)


def stream(seed: int, turn: float = np.pi, size: int = 400) -> Field:
    """An arc through a cube of 5,000 rows."""
    random = np.random.default_rng(seed)
    angles = random.uniform(0, turn, size)
    path = np.c_[np.cos(angles), np.sin(angles), 2 * angles / turn - 1] * 0.7
    return _laid_over(random.uniform(-1, 1, (5000, 3)), [random.normal(path, 0.025)])


def close_pair(seed: int, sigmas: float, sizes: tuple[int, int] = (120, 60)) -> Field:
    """Two clusters so many standard deviations apart, in a Gaussian field of 3,000 rows."""
    random = np.random.default_rng(seed)
    direction = random.normal(size=4)
    centres = 0.5, 0.5 + 0.06 * sigmas * direction / np.linalg.norm(direction)
    pair = [random.normal(at, 0.06, (size, 4)) for at, size in zip(centres, sizes, strict=True)]
    return _laid_over(random.normal(size=(3000, 4)), pair)


def mostly_clump(seed: int, columns: int, rows: int = 400) -> Field:
    """Three quarters of the rows are one cluster."""
    random = np.random.default_rng(seed)
    cluster = random.normal(0.3, 0.04, (3 * rows // 4, columns))
    return _laid_over(random.normal(size=(rows // 4, columns)), [cluster])
