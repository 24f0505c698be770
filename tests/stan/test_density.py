"""Both engines and the rewriter, against closed forms and against the user's own text."""

import numpy as np
import pytest
from engines import opened
from scipy import stats

from stancompare.audit.record import Overrides
from stancompare.fitting.compiled import compile_model
from stancompare.language.source import read_source
from stancompare.request.model import Model
from stancompare.stan.errors import MustCompile, StanError
from stancompare.stan.stanc import syntax_tree
from stancompare.stan.toolchain import Machine

PROGRAM = """
functions {
  real part_lpmf(array[] int slice, int start, int end, real rate) { return poisson_lupmf(slice | rate); }
}
data { int N; vector[N] y; array[3] int k; int at; real centre; real unit; }
parameters { real mu; real<lower=0> sigma; real<lower=0> rate; }
transformed parameters { real twice = 2 * mu; }
model {
  if (rate > 1e6) reject("far out");
  target += 0 * y[rate > 1e4 ? at : 1];
  mu ~ normal(centre, 10 * unit);
  sigma ~ exponential(1 / unit);
  rate ~ gamma(2, 1);
  y ~ normal(mu, sigma);
  target += reduce_sum(part_lupmf, k, 1, rate);
}
generated quantities {
  real<lower=0> noise = exponential_rng(1), other;
  matrix[2, 3] grid = [[1, 2, 3], [4, 5, 6]] * mu;
}
"""
Y, K = np.array([0.3, -1.2, 2.0, 0.8]), [2, 0, 5]
DATA = {"N": 4, "y": Y.tolist(), "k": K, "at": 9, "centre": 0, "unit": 1}
POINTS = np.random.default_rng(1).normal(size=(200, 3))


def exact(points):
    mu, sigma, rate = points[:, 0], np.exp(points[:, 1]), np.exp(points[:, 2])
    prior = stats.norm.logpdf(mu, 0, 10) - sigma + stats.gamma.logpdf(rate, 2) + points[:, 1:].sum(axis=1)
    return (
        prior + stats.norm.logpdf(Y[:, None], mu, sigma).sum(axis=0) + stats.poisson.logpmf(np.c_[K], rate).sum(axis=0)
    )


def using(tools, engine, data, work, threads):
    return work(opened(tools, PROGRAM, data, engine, threads=threads))


@pytest.fixture(scope="module", params=["stanli", "compiler"])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def density(in_worker, engine):
    return lambda work, threads=1, **data: in_worker(using, engine, DATA | data, work, threads)


def test_the_density_keeps_every_constant(density):
    np.testing.assert_allclose(density(lambda d: d.log_density(POINTS)), exact(POINTS), rtol=1e-12)


def test_a_batch_on_threads_equals_bridgestans_calls_one_by_one(density):
    values, gradients = density(lambda d: d.value_and_gradient(POINTS), threads=3)
    single = density(lambda d: [d.model.log_density_gradient(point.copy()) for point in POINTS])
    np.testing.assert_array_equal(values, [value for value, _ in single])
    np.testing.assert_array_equal(gradients, [gradient for _, gradient in single])
    steps = 1e-6 * np.eye(3)
    np.testing.assert_allclose(gradients[0], (exact(POINTS[0] + steps) - exact(POINTS[0] - steps)) / 2e-6, rtol=1e-6)


@pytest.mark.parametrize(("centre", "unit"), [(0, 1), (0, 1e-6), (0, 1e6), (1e9, 1)])
def test_the_hessian_at_any_scale_or_offset(density, centre, unit):
    point = np.array([centre + 0.2 * unit, np.log(unit), 0.0])
    hessian = density(lambda d: d.hessian(point), y=(centre + unit * Y).tolist(), centre=centre, unit=unit)
    residual = Y - 0.2
    expected = [[-4.01, -2 * residual.sum(), 0], [-2 * residual.sum(), -1 - 2 * residual @ residual, 0], [0, 0, -4]]
    units = np.array([unit, 1, 1])
    np.testing.assert_allclose(hessian * np.outer(units, units), expected, atol=2e-4 if centre else 1e-7)


def test_a_rejected_point_has_no_density_and_a_reason(density):
    points = np.array([[0, 0, 0], [0, 0, 20.0]])
    values, reason = density(lambda d: (d.log_density(points), d.complaint(points[1])))
    assert values[0] == pytest.approx(exact(points)[0])
    assert values[1] == -np.inf
    assert "far out" in reason


def test_any_other_failure_is_an_error(density, engine):
    with pytest.raises(StanError if engine == "compiler" else MustCompile, match="out of range"):
        density(lambda d: d.log_density(np.array([[0, 0, 0], [0, 0, 10.0]])), threads=2)


def test_transforms_invert_each_other(density):
    values, back = density(lambda d: (d.constrain(POINTS), d.unconstrain(d.constrain(POINTS))))
    np.testing.assert_allclose(values, np.c_[POINTS[:, 0], np.exp(POINTS[:, 1:])])
    np.testing.assert_allclose(back, POINTS, atol=1e-14)


def without_jacobian(density):
    density.jacobian = False
    return density.value_and_gradient(POINTS)


def test_the_jacobian_can_be_left_out(density):
    (values, gradients), whole = density(without_jacobian), density(lambda d: d.gradient(POINTS))
    np.testing.assert_allclose(values, exact(POINTS) - POINTS[:, 1:].sum(axis=1), rtol=1e-12)
    np.testing.assert_allclose(whole - gradients, np.tile([0, 1, 1], (len(POINTS), 1)), atol=1e-9)


def rewritten(tools, model, engine):
    def ready(threads):
        return compile_model(model, model.audit(), Machine(tools, 1, threads, engine=engine))

    density = ready(1).open()
    return (
        density.log_density(POINTS),
        density.names(generated=True),
        *(next(ready(n).quantities(POINTS)) for n in (1, 2)),
    )


def test_the_rewritten_program_has_the_users_density_and_quantities(density, engine, in_worker, tools, stan_file):
    source = read_source(stan_file(PROGRAM.replace("rate > 1e4 ? at : 1", "1")))
    values, names, first, second = in_worker(
        rewritten, Model("m", PROGRAM, source, syntax_tree(source, tools), DATA, Overrides()), engine
    )
    np.testing.assert_array_equal(values, density(lambda d: d.log_density(POINTS)))
    assert names == ["mu", "sigma", "rate"]
    np.testing.assert_allclose(first["grid"], POINTS[:, :1, None] * [[1, 2, 3], [4, 5, 6]])
    np.testing.assert_allclose(first["twice"], 2 * POINTS[:, 0])
    np.testing.assert_array_equal(first["noise"], second["noise"])
    assert stats.kstest(first["noise"], "expon").pvalue > 0.001
