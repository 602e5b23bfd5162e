"""The mock catalogues hold what their docstrings say."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import starfold_gpu as starfold
from starfold_gpu.mocks.populations import CIRCULAR_SPEED, orbits


@pytest.mark.parametrize("velocity", [(30, 220, 15), (-70, 160, 50), (180, -40, 60)])
def test_an_eccentricity_is_that_of_the_integrated_orbit(velocity):
    def slope(_, state):
        return [*state[3:], *(-(CIRCULAR_SPEED**2) * state[:3] / (state[:3] @ state[:3]))]

    def turning(_, state):
        return state[:3] @ state[3:]

    start = np.array([[8.2, 0, 0.5], velocity])
    path = solve_ivp(slope, (0, 0.5), start.ravel(), events=turning, rtol=1e-9, atol=1e-9)
    radii = np.linalg.norm(path.y_events[0][:, :3], axis=1)
    expected = np.ptp(radii) / (radii.max() + radii.min())
    assert orbits(start[:1], start[1:])["ecc"][0] == pytest.approx(expected, rel=1e-5)


def test_the_clusters_parallaxes_scatter_by_their_errors():
    stars = starfold.mock_cluster_field(0, 5000)
    pulls = np.asarray((stars["parallax"] - 0.5) / stars["parallax_error"])
    assert (pulls.mean(), pulls.std()) == pytest.approx((0, 1), abs=0.05)


@pytest.mark.parametrize("mock", [starfold.mock_cluster_field, starfold.mock_populations])
def test_the_seed_fixes_the_table(mock):
    first, again, other = (mock(random_state=seed).as_array() for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all()
