"""Mass that lies beyond what a double can hold, on tied values, or where a solver runs out of steps."""

from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats
from shapes.exact import narrow, vague

import stancompare
from stancompare.fitting import compile_model, fit_model, full_audit
from stancompare.request import make_request
from stancompare.stan.toolchain import Machine

pytestmark = pytest.mark.slow

SHAPES = Path(__file__).parents[1] / "shapes"
ROUNDED = np.array([-3, -4, -4, -4, -4, -5, -2, 3, 4, 6, 5.0])
ONE_TIE = np.array([-3.1, -4, -4, -4.6, -5.2, -2.4, -3.5, 3, 4.2, 6, 5.1, 3.6, 2.2])
FORCED = """functions {
  vector slope(real t, vector z, real rate) { return rate * (1 - z); }
  array[] vector solved(array[] real t, real rate, int most) {
    return most ? ode_rk45_tol(slope, [0]', 0, t, 1e-6, 1e-6, most, rate) : ode_rk45(slope, [0]', 0, t, rate);
  }
}
data { int N; array[N] real t; vector[N] y; real centre; int most; }
parameters { real<lower=0> rate; }
model { rate ~ lognormal(centre, 0.3); y ~ normal(solved(t, rate, most)[, 1], 0.1); }"""


def fitted(program, data, effort="quick", **options):
    [model] = stancompare.compare(program, data, effort=effort, progress=False, **options).models.values()
    return model


def assert_right(model, exact):
    assert model.evidence.status == "ok", model.findings
    assert model.evidence.log_evidence == pytest.approx(exact, abs=4 * model.evidence.mcse + 5e-4)
    assert model.evidence.mcse < 0.03


@pytest.mark.parametrize(
    ("counts", "options"),
    [
        ({"events": [9, 0]}, {}),
        ({"events": [15, 3], "background": 0.1}, {}),
        ({"trials": [10, 12], "successes": [10, 4]}, {}),
        ({"trials": [10, 12], "successes": [10, 4], "shape": 0.05}, {"sampler": "nuts"}),
    ],
)
def test_the_mass_that_a_double_cannot_hold_is_counted(counts, options):
    data, exact = vague(**counts)
    model = fitted(SHAPES / "vague.stan", data, **options)
    assert_right(model, exact)
    assert model.loo.status == "ok"
    assert model.loo.elpd == pytest.approx(exact, abs=4 * model.loo.mcse + 0.01)


def test_no_other_prior_is_weighed_from_draws_that_were_rounded_to_their_bound():
    [prior] = fitted(SHAPES / "vague.stan", vague(events=[0])[0], "standard").priors
    assert [variant.log_evidence for variant in prior.variants] == [None, None]


def test_mass_beyond_an_edge_that_cannot_be_continued_withholds_the_number(stan_file):
    program = """data { int y; } parameters { real<lower=0> rate; }
        model { rate ~ lognormal(0, 600); y ~ poisson(rate); }"""
    model = fitted(stan_file(program), {"y": 0})
    assert (model.evidence.status, model.loo.elpd) == ("unreliable", None)
    assert "overflow" in [finding.code for finding in model.findings]


@pytest.mark.parametrize(("y", "lognormal_prior", "effect"), [(ROUNDED, 1, "holds much"), (ROUNDED[3:], 0, "infinite")])
def test_a_mixture_that_can_shrink_onto_tied_values_gets_no_number(y, lognormal_prior, effect):
    model = fitted(SHAPES / "narrow.stan", narrow(y, lognormal_prior)[0])
    assert (model.evidence.status, model.loo.elpd) == ("unreliable", None)
    [message] = [finding.message for finding in model.findings if finding.code == "tied-values"]
    assert effect in message and "equal -4" in message and "`lower=1`" in message


@pytest.mark.parametrize(("y", "least"), [(ROUNDED, 1.0), (ONE_TIE, 0.0)])
def test_a_mixture_keeps_its_number_with_the_advised_bound_or_a_slight_spike(y, least):
    data, exact = narrow(y, least=least)
    assert_right(fitted(SHAPES / "narrow.stan", data), exact)


def limited_and_not(tools, model, settings):
    machine = Machine(tools, 1, engine="compiler")
    audit = full_audit(model, machine)
    limited, plain = (compile_model(model, audit, machine, limit_steps=flag) for flag in (True, False))
    result = fit_model(model, audit, limited, settings)
    values = [compiled.open().log_density(np.array([[0.0], [10.0]])) for compiled in (limited, plain)]
    return values, result.compiled.has_step_limit, result.hints.cost, result.corrected(result.fit.bridge)


@pytest.mark.parametrize(("y", "centre", "most"), [([0.4, 0.6], 0, 0), ([1.0, 1.05], 8.5, 5000)])
def test_a_solvers_steps_are_limited_only_where_that_changes_nothing(stan_file, in_worker, y, centre, most):
    t = np.array([0.5, 0.6])
    request = make_request(stan_file(FORCED), {"data": {"N": 2, "t": t, "y": y, "centre": centre, "most": most}})
    (limited, plain), is_limited, cost, estimate = in_worker(
        limited_and_not, request.prepare(request.load())[0][0], request.settings
    )
    assert limited[0] == plain[0] and limited[1] == -np.inf < plain[1]
    assert (is_limited, cost > 1000) == (not most, True)

    def joint(u):
        return stats.norm.pdf(u, centre, 0.3) * stats.norm.pdf(y, -np.expm1(-np.exp(u) * t), 0.1).prod()

    exact = np.log(integrate.quad(joint, centre - 3, centre + 3)[0])
    assert estimate.log_evidence == pytest.approx(exact, abs=4 * estimate.mcse + 1e-4)
