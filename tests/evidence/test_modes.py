import numpy as np
import pytest
from evidence.targets import LogGamma, Normal
from scipy import optimize

from stancompare.evidence.climbs import climb
from stancompare.evidence.target import Forgiving, Functions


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


def test_a_point_that_throws_does_not_lose_the_others():
    normal = Normal(1)

    def fragile(points):
        if np.any(points > 5):
            raise RuntimeError("overflow")
        return normal.log_density(points)

    points = np.array([[0.0], [9.0], [1.0]])
    values = Forgiving(Functions(fragile, normal.gradient, None)).log_density(points)
    assert values == pytest.approx(np.where([True, False, True], normal.log_density(points), -np.inf))
