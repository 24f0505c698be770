"""LOO is withheld where the draws say nothing of the posterior without an observation."""

import numpy as np
import pytest
from scipy import stats

import stancompare

pytestmark = pytest.mark.compiles

PROGRAM = """data { int N; int latent; vector[N] y; real scale; }
parameters { vector[latent ? N : 1] mu; }
model {
  mu ~ normal(0, 10);
  for (n in 1:N) y[n] ~ student_t(latent ? 1000 : 3, mu[latent ? n : 1], scale);
}"""


@pytest.fixture
def fitted(stan_file):
    def run(y, latent, scale):
        data = {"N": len(y), "latent": latent, "y": y, "scale": scale}
        return stancompare.compare(stan_file(PROGRAM), data, effort="quick", progress=False).models["model"]

    return run


def is_withheld(model, reason):
    return model.loo.elpd is None and any(reason in finding.message for finding in model.findings)


def test_latent_values_withhold_only_if_their_observations_move_them(fitted):
    y = 10 * np.sin(np.arange(30))
    assert is_withheld(fitted(y, 1, 2), "latent value")
    loo = fitted(y, 1, 50).loo
    assert loo.elpd == pytest.approx(stats.norm.logpdf(y, 0, np.hypot(10, 50)).sum(), abs=0.1)


def test_a_mode_that_one_observation_holds_down_withholds(fitted):
    model = fitted([0.2, -0.1, 0.1, -12.1, -11.8], 0, 0.1)
    assert model.evidence.status == "ok"
    assert is_withheld(model, "mode")
