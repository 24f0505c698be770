"""Stan's stiff solvers are in libraries of their own, which the sampler and the density must both link."""

from unittest import mock

import numpy as np
import pytest
from scipy import integrate, stats

import stancompare
from stancompare.fitting import compile_model, full_audit
from stancompare.request import make_request
from stancompare.stan.toolchain import Machine

DECAY = """functions { vector slope(real t, vector z, real rate) { return -rate * z; } }
data { array[3] real t; vector[3] y; }
parameters { real<lower=0, upper=2> rate; }
model { y ~ normal(ode_bdf(slope, [1]', 0, t, rate)[, 1], 0.2); }"""


@pytest.mark.slow
def test_a_model_with_a_stiff_solver_gets_the_evidence_of_its_closed_form(stan_file):
    t, y = np.array([0.5, 1, 2]), np.array([0.7, 0.3, 0.2])
    result = stancompare.compare(stan_file(DECAY), {"t": t, "y": y}, effort="quick", progress=False)
    exact = integrate.quad(lambda rate: stats.norm.pdf(y, np.exp(-rate * t), 0.2).prod() / 2, 0, 2)[0]
    evidence = result.models["model"].evidence
    assert evidence.log_evidence == pytest.approx(np.log(exact), abs=4 * evidence.mcse + 1e-5)


def hessians(tools, model):
    machines = (Machine(tools, 1, threads, engine="compiler") for threads in (1, 2))
    with mock.patch("stancompare.stan.density.FEW_COLUMNS", 0):
        return [compile_model(model, full_audit(model, each), each).open().hessian(np.zeros(1)) for each in machines]


@pytest.mark.slow
def test_a_hessian_on_threads_can_solve_an_ode(stan_file, in_worker):
    request = make_request(stan_file(DECAY), {"data": {"t": [0.5, 1, 2], "y": [0.7, 0.3, 0.2]}})
    alone, on_threads = in_worker(hessians, request.prepare(request.load())[0][0])
    assert alone == on_threads < 0
