from functools import partial

import numpy as np
import pytest
from evidence.targets import LogGamma, Mixture, Normal
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from stancompare.evidence.climbs import climb
from stancompare.evidence.hints import Hints
from stancompare.evidence.modes import first_mode, search
from stancompare.evidence.target import Forgiving, Functions, difference_hessian


def test_climbs_end_where_scipy_does():
    target = Functions(lambda u: -optimize.rosen(u.T), lambda u: -np.array([optimize.rosen_der(x) for x in u]), None)
    starts = np.random.default_rng(1).normal(size=(10, 3))
    ends, _, flat = climb(target.value_and_gradient, starts, np.eye(3), steps=300)
    assert flat.all()
    assert ends == pytest.approx(np.array([optimize.minimize(optimize.rosen, x).x for x in starts]), abs=0.05)


def test_a_climb_does_not_depend_on_the_others():
    starts = 3 * np.random.default_rng(1).normal(size=(6, 4))
    together = climb(LogGamma(4).value_and_gradient, starts, np.eye(4))[0]
    assert together == pytest.approx(
        np.vstack([climb(LogGamma(4).value_and_gradient, x[None], np.eye(4))[0] for x in starts])
    )


@given(st.integers(0, 10**6))
def test_climbs_in_a_box_end_where_scipy_does(seed):
    rng, target = np.random.default_rng(seed), Normal(4)
    box = np.sort(2 * rng.normal(size=(2, 3, 4)), axis=0)
    box[1, :, 0] = box[0, :, 0]  # one coordinate is held
    ends = climb(target.value_and_gradient, box.mean(axis=0), np.eye(4), 500, flat=1e-6, box=box).ends
    for end, limits in zip(ends, box.swapaxes(0, 1), strict=True):
        best = optimize.minimize(lambda x: -target.log_density(x[None])[0], end * 0, bounds=limits.T, tol=1e-12)
        assert end == pytest.approx(best.x, abs=1e-3)


def test_a_start_on_a_saddle_does_not_hide_the_mode():
    target = Functions(lambda u: -((u[:, 0] ** 2 - 1) ** 2), lambda u: -4 * u * (u**2 - 1), None)
    assert first_mode(target, np.array([[0.0], [3.0]]), np.ones(1), Hints()).point == pytest.approx([1])


def test_a_known_mode_does_not_stand_in_for_a_spike_beside_it():
    target, rng = Mixture([0.7, 0.3], [Normal(1), Normal(1, 0.01, centre=0.2)]), np.random.default_rng(1)
    hints = Hints(starts=np.array([[0.2]]), hessian=partial(difference_hessian, target, np.array([1e-5])))
    broad = first_mode(target, np.array([[-0.05]]), np.array([0.01]), hints)
    found = search(target.parts[0].chains(rng, 100), target, hints, rng, known=[broad])
    assert np.exp(found.log_masses) == pytest.approx([0.7, 0.3], abs=0.02)


def test_a_point_that_throws_does_not_lose_the_others():
    normal = Normal(1)

    def fragile(points):
        if np.any(points > 5):
            raise RuntimeError("overflow")
        return normal.log_density(points)

    points = np.array([[0.0], [9.0], [1.0]])
    values = Forgiving(Functions(fragile, normal.gradient, None)).log_density(points)
    assert values == pytest.approx(np.where([True, False, True], normal.log_density(points), -np.inf))
