"""A model whose proposal would be dear takes little more work than its chains."""

import numpy as np
import pytest
from scipy import special

from stancompare.fitting.compiled import compile_model, full_audit
from stancompare.fitting.fitted import fit_model
from stancompare.fitting.plans import continuing
from stancompare.request import make_request
from stancompare.stan.density import Density
from stancompare.stan.nuts import Chains
from stancompare.stan.plan import Plan
from stancompare.stan.toolchain import Machine

ITEM_RESPONSES = """
data { int I; int J; array[I * J] int item; array[I * J] int person; array[I * J] int<lower=0, upper=1> y; }
parameters { vector[J] ability; vector<lower=0>[I] discrimination; vector[I] difficulty; }
model {
  ability ~ std_normal();
  discrimination ~ lognormal(0, 0.3);
  difficulty ~ normal(0, 1);
  y ~ bernoulli_logit(discrimination[item] .* (ability[person] - difficulty[item]));
}"""


def counted_fit(tools, program, data):
    """The fit, and how often it evaluated the density outside its chains."""
    request, counts, evaluate = make_request([program], {"data": data, "seed": 1}), [], Density._by_stan
    [model], *_ = request.prepare(request.load())
    audit = full_audit(model, machine := Machine(tools, 1, engine="stanli"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Density, "_by_stan", lambda self, x, out: counts.append(len(x)) or evaluate(self, x, out))
        return fit_model(model, audit, compile_model(model, audit, machine), request.settings).fit, sum(counts)


@pytest.mark.slow
def test_an_item_response_model_takes_fewer_evaluations_than_its_chains_do(in_worker, stan_file):
    rng, (person, item) = np.random.default_rng(1), np.divmod(np.arange(30 * 80), 30)
    y = rng.binomial(1, special.expit(rng.normal(size=80)[person] - rng.normal(size=30)[item]))
    data = {"I": 30, "J": 80, "item": item + 1, "person": person + 1, "y": y}
    fit, evaluations = in_worker(counted_fit, stan_file(ITEM_RESPONSES), data)
    assert fit.reliable and fit.bridge.mcse < 0.03
    assert evaluations < 2 * fit.stats["n_steps"].sum()  # half of the chains' iterations are warm-up


@pytest.mark.parametrize(("adapt_delta", "draws"), [(0.8, 2000), (0.99, 1000)])
def test_a_dear_second_attempt_keeps_the_metric_that_the_first_has_learnt(adapt_delta, draws):
    chains = Chains(np.random.default_rng(1).normal(0, [1, 5], (4, 1000, 2)), {})
    plan = continuing(Plan(4, 1000, 4000, adapt_delta, 10), Plan(4, 1000, 1000, 0.8, 10), chains)
    assert (plan.draws, plan.keep_metric) == (draws, True) and plan.warmup < 200
    assert plan.covariance == pytest.approx([1, 25], rel=0.1)
