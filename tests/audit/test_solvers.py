"""A solver's numerical failures take no mass from the prior, and a real rejection still does."""

import numpy as np
import pytest

from stancompare.audit.record import Overrides
from stancompare.fitting.compiled import compile_model
from stancompare.fitting.confirm import try_hazards
from stancompare.language.source import read_source
from stancompare.request import Model
from stancompare.stan.stanc import syntax_tree
from stancompare.stan.toolchain import Machine

DATA = {"N": 20, "times": np.arange(1.0, 21), "y": np.full((20, 2), 10.0), "most": 50}
PREDATION = "return [(rate[1] - rate[2] * z[2]) * z[1], (rate[4] * z[1] - rate[3]) * z[2]]';"


def program(slopes=PREDATION, start="<lower=0>", check=""):
    return f"""functions {{ vector slopes(real t, vector z, vector rate) {{ {slopes} }} }}
data {{ int N; array[N] real times; array[N, 2] real y; real most; }}
parameters {{ vector<lower=0>[4] rate; vector{start}[2] start; real<lower=0> noise; }}
model {{
  array[N] vector[2] z = ode_rk45_tol(slopes, start, 0, times, 1e-3, 1e-2, 500, rate);
  {check}
  rate ~ normal([1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05]);
  start ~ normal(10, 100);
  noise ~ exponential(1);
  for (k in 1:2) y[, k] ~ lognormal(log(z[, k]), noise);
}}"""


@pytest.mark.parametrize(
    ("text", "hazardous"),
    [
        (program(), False),
        (
            program(
                "vector[2] d; real u = z[1]; d[1] = -rate[1] * u; d[2] = rate[1] * u - z[2] / (1 + z[2]); return d;"
            ),
            False,
        ),
        (program("return [rate[1] * z[1] - rate[2], -z[2]]';"), True),
        (program("return [-z[2], z[1]]';"), True),
        (program("vector[2] d; d[1] = z[1]; d[2] = z[2]; if (t > 1) d[2] = -1; return d;"), True),
        (program(start=""), True),
        (program('if (t > 9) reject("late"); ' + PREDATION), True),
    ],
    ids=["predation", "compartments", "a harvest", "a rotation", "a branch", "a start of either sign", "a reject"],
)
def test_only_a_solution_that_may_truly_be_negative_is_a_hazard(audited, text, hazardous):
    result = audited(text, DATA)
    assert (result.status, bool(result.hazards)) == ("ok", hazardous)


def tried(tools, path, most):
    source = read_source(path)
    model = Model("model", "", source, syntax_tree(source, tools), DATA | {"most": most}, Overrides())
    audit = model.audit()
    return try_hazards(audit, compile_model(model, audit, Machine(tools, 1, engine="compiler")))[0].status


@pytest.mark.parametrize(("most", "status"), [(50, "ok"), (1, "unverified")])
def test_a_reject_beside_a_failing_solver_is_counted_alone(in_worker, stan_file, most, status):
    assert in_worker(tried, stan_file(program(check='if (noise > most) reject("noisy");')), most) == status
