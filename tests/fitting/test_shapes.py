"""Whole runs on posteriors that lead chains astray, against quadrature."""

import numpy as np
import pytest
from scipy import stats
from shapes.kinds import linear, simulated

import stancompare

pytestmark = pytest.mark.slow


def fitted(kind, seed, **options):
    program, data, exact = simulated(kind, seed)
    [model] = stancompare.compare(program, data, seed=seed, effort="quick", progress=False, **options).models.values()
    assert model.evidence.status == "ok", model.findings
    assert model.evidence.mcse < 0.02
    assert abs(model.evidence.log_evidence - exact) < 4 * model.evidence.mcse
    return model


@pytest.mark.parametrize(("kind", "seed"), [("phase", 1), ("step", 1), ("mixture", 30), ("spikes", 8), ("groups", 3)])
def test_the_evidence_is_right(kind, seed):
    fitted(kind, seed)


@pytest.mark.parametrize(("kind", "seed"), [("cauchy", 15), ("robust", 8)])
def test_heavy_tails_beside_a_funnel_are_covered(kind, seed):
    assert fitted(kind, seed).sampling.attempts == 0


@pytest.mark.parametrize("kind", ["spikes", "groups"])
def test_it_is_still_right_when_the_user_sets_the_sampler(kind):
    model = fitted(kind, 1, warmup=200, draws=300)
    assert (model.sampling.attempts, model.sampling.warmup, model.sampling.draws) == (1, 200, 300)


def test_a_funnels_draws_reach_its_neck():
    program, data, _ = simulated("groups", 1)
    data["y"] = np.random.default_rng(1).normal(size=data["N"])
    log_taus, members = np.linspace(-14, 4, 361), np.eye(data["J"])[data["group"] - 1]
    designs = np.array([np.column_stack([np.full(data["N"], 2), np.exp(x) * members]) for x in log_taus])
    masses = np.exp(linear(data["y"], designs) + stats.halfcauchy.logpdf(np.exp(log_taus)) + log_taus)
    result = stancompare.compare(program, data, seed=1, effort="quick", progress=False)
    drawn = np.log(result.models["groups"].posterior["posterior"]["tau"].values)
    assert np.mean(drawn < -3.975) == pytest.approx(masses[log_taus < -3.975].sum() / masses.sum(), abs=0.015)
    assert result.models["groups"].loo.status == "ok"


def test_a_prior_too_wide_for_reweighting_is_integrated_and_agrees_with_a_refit():
    program, data, _ = simulated("cauchy", 1)
    data |= {"K": 12, "X": np.random.default_rng(1).normal(0, 0.1, (data["N"], 12)), "nu": 200.0, "width": 1.0}
    [model] = stancompare.compare(program, data, vary={"width": [2]}, progress=False).models.values()
    [wider], [refitted] = [prior.variants[1] for prior in model.priors if prior.parameter == "b"], model.varied["width"]
    assert (wider.method, refitted.method) == ("integrated", "refitted")
    assert abs(wider.log_evidence - refitted.log_evidence) < 4 * np.hypot(wider.mcse, refitted.mcse)
