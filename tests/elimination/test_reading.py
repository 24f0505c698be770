"""The design that is read from a program must give the Hessian that Stan does, however the program is written."""

import numpy as np
import pytest

from stancompare.fitting import compile_model, full_audit
from stancompare.fitting.effects import mixed_model
from stancompare.fitting.hubs import hints_for
from stancompare.request import make_request
from stancompare.stan.engines import on_an_engine
from stancompare.stan.toolchain import Machine

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(1)
DATA = {"N": 90, "J": 18, "K": 5, "g": np.arange(90) % 18 + 1, "h": np.arange(90) // 18 + 1}
DATA |= {"outer": np.arange(18) % 5 + 1, "x": RNG.normal(size=90), "y": RNG.lognormal(size=90), "k": RNG.poisson(2, 90)}
HEAD = """data { int N, J, K; array[N] int g, h, k; array[J] int outer; vector[N] x, y; }
parameters { real<lower=0> sigma; vector<lower=0>[2] tau; %s }
model { sigma ~ exponential(1); tau ~ exponential(1); %s }"""
INTERCEPTS = "real a; vector[J] z;", "a ~ normal(0, 3); z ~ std_normal(); vector[N] eta = a + tau[1] * z[g];"
CORRELATED = "cholesky_factor_corr[2] L; array[J] vector[2] u;", "L ~ lkj_corr_cholesky(2);"
BY_GROUP = "for (n in 1:N) y[n] ~ normal(u[g[n], 1] + u[g[n], 2] * x[n], sigma);"
PROGRAMS = {
    "in a loop, from an array of vectors": (
        "array[2] vector[J] z; real b;",
        """z[1] ~ std_normal(); z[2] ~ std_normal(); b ~ normal(0, 2); vector[N] mu = rep_vector(0, N);
        for (n in 1:N) mu[n] += tau[1] * z[1, g[n]] + (b + tau[2] * z[2][g[n]]) * x[n];  y ~ lognormal(mu, sigma);""",
        37,
    ),
    "a matrix by columns": (
        "cholesky_factor_corr[2] L; matrix[J, 2] z;",
        """L ~ lkj_corr_cholesky(2); to_vector(z) ~ std_normal(); matrix[J, 2] u = z * diag_post_multiply(L', tau);"""
        + BY_GROUP,
        36,
    ),
    "centred on a factor": (
        CORRELATED[0] + "vector[2] m;",
        CORRELATED[1] + "m ~ normal(0, 2); u ~ multi_normal_cholesky(m, diag_pre_multiply(tau, L));" + BY_GROUP,
        38,
    ),
    "centred on a covariance": (
        CORRELATED[0],
        CORRELATED[1]
        + "for (j in 1:J) u[j] ~ multi_normal([0, 0]', quad_form_diag(multiply_lower_tri_self_transpose(L), tau));"
        + BY_GROUP,
        36,
    ),
    "nested and centred": (
        "real m; vector[K] site; vector[J] room;",
        "m ~ normal(0, 2); site ~ normal(m, tau[1]); room ~ normal(site[outer], tau[2]); y ~ normal(room[g], sigma);",
        24,
    ),
    "a declared offset and multiplier": (
        "real m; vector<offset=m, multiplier=tau[1]>[J] u;",
        "m ~ normal(0, 2); u ~ normal(m, tau[1]); y ~ normal(u[g] / 2, sigma);",
        18,
    ),
    "two memberships": (
        "vector[J] u;",
        "u ~ normal(0, tau[1]); y ~ normal(0.5 * (u[g] + u[h]) - x, sigma);",
        18,
    ),
    "a scale for each item": (
        INTERCEPTS[0] + "vector<lower=0>[K] s;",
        INTERCEPTS[1] + "s ~ exponential(1); y ~ normal(eta, s[h]);",
        19,
    ),
    "a scale with a predictor": (
        INTERCEPTS[0] + "real c;",
        INTERCEPTS[1] + "c ~ normal(0, 1); y ~ normal(eta, exp(c * x));",
        19,
    ),
    "a t prior": ("real a; vector[J] u;", "a ~ cauchy(0, 1); u ~ normal(0, tau[1]); y ~ normal(a + u[g], sigma);", 18),
    "counts": (INTERCEPTS[0], INTERCEPTS[1] + "k ~ neg_binomial_2(exp(eta), sigma);", 19),
    "a predictor used twice": (INTERCEPTS[0], INTERCEPTS[1] + "y ~ gamma(3 + 0.01 * exp(eta), 3 * exp(-eta));", 19),
    "truncated": (INTERCEPTS[0], INTERCEPTS[1] + "for (n in 1:N) y[n] ~ normal(eta[n], sigma) T[0, ];", 19),
    "two predictors for each observation": (
        "vector[J] u; vector[J] v;",
        "u ~ normal(0, tau[1]); v ~ normal(0, 1); y ~ normal(u[g], exp(v[g]));",
        18,
    ),
    "effects with t priors of unknown scale": (
        "vector[J] u;",
        "u ~ student_t(4, 0, tau[1]); y ~ normal(u[g], sigma);",
        0,
    ),
}


def covariances(tools, model):
    """The effects' conditional covariance at a mode by the design, and by Stan."""

    def job(machine):
        audit = full_audit(model, machine)
        compiled = compile_model(model, audit, machine)
        density = compiled.open()
        mixed = mixed_model(audit.analysis, compiled, hints_for(density, model.program(), audit.analysis))
        if mixed is None:
            return np.empty((2, 0, 0))
        start = np.random.default_rng(2).uniform(-0.5, 0.5, (1, density.dimension))
        given = mixed.near(density, start)
        mode, axes = given.axes(given.known[0])
        theirs = np.linalg.inv(-density.hessian(mode.points[0])[np.ix_(given.rest, given.rest)])
        return axes[:, given.rest].T @ axes[:, given.rest], theirs

    return on_an_engine(job, Machine(tools, 1))[0]


@pytest.mark.parametrize(("declared", "body", "count"), PROGRAMS.values(), ids=PROGRAMS)
def test_the_design_gives_stans_hessian(in_worker, stan_file, declared, body, count):
    request = make_request(stan_file(HEAD % (declared, body)), {"data": DATA})
    ours, theirs = in_worker(covariances, request.prepare(request.load())[0][0])
    assert len(ours) == count
    np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-4)
