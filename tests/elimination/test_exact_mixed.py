"""Whole runs of mixed models, against quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from shapes.kinds import linear, midpoints, of_crossed, scales, simulated

import stancompare
from stancompare.comparison.calibration import loo_probabilities

pytestmark = pytest.mark.slow

GROUPS = """data { int N, J; array[N] int group; vector[N] x, y; }
parameters { real a, b; real<lower=0> sigma, tau; vector[J] z; }
model {
  a ~ normal(0, 2); b ~ normal(0, 0.2); sigma ~ exponential(1); tau ~ exponential(1); z ~ std_normal();
  y ~ normal(a + b * x + tau * z[group], sigma);
}"""
COUNTS = """data { int N, J; array[N] int group, y; }
parameters { real<lower=0> tau; vector[J] z; }
model { tau ~ exponential(1); z ~ std_normal(); y ~ poisson_log(1 + tau * z[group]); }"""


def only(program, data, **options):
    [model] = stancompare.compare(program, data, seed=1, progress=False, **options).models.values()
    assert (model.evidence.status, model.sampling.source) == ("ok", "importance"), model.findings
    return model


def assert_close(value, error, exact, slack=0.001):
    assert abs(value - exact) < 4 * error + slack


def grouped_data():
    rng, group = np.random.default_rng(3), np.arange(80) % 20
    x = rng.normal(size=20)[group] / 4
    y = 1 + x + rng.normal(size=20)[group] + rng.normal(size=80) / 2
    y[7] += 2.5
    return {"N": 80, "J": 20, "group": group + 1, "x": x, "y": y}


def of_groups(data, kept=slice(None), width=0.2):
    taus, masses = scales()
    fixed, members = np.c_[np.full(80, 2), width * data["x"]], np.eye(20)[data["group"] - 1]
    return special.logsumexp(
        linear(data["y"][kept], np.array([np.c_[fixed, t * members][kept] for t in taus])) + masses
    )


@pytest.mark.parametrize("kind", ["crossed", "slopes"])
def test_crossed_and_correlated_effects(kind):
    program, data, exact = simulated(kind, 1)
    evidence = only(program, data, effort="quick").evidence
    assert evidence.mcse < 0.012
    assert_close(evidence.log_evidence, evidence.mcse, exact)


def test_every_row_is_left_out_in_closed_form_and_an_outlier_needs_no_refit(stan_file):
    model = only(stan_file(GROUPS), data := grouped_data())
    terms, whole = model.posterior["loo"], of_groups(data)
    exact = np.array([whole - of_groups(data, np.arange(80) != row) for row in range(80)])
    assert (terms["method"].values[7], model.loo.refitted) == ("integrated", 0)
    assert np.median(terms["mcse"].values) < 0.005
    assert np.all(np.abs(terms["elpd"].values - exact) < 4 * terms["mcse"].values + 0.002)
    assert_close(model.loo.elpd, model.loo.mcse, exact.sum())
    assert model.loo.p_loo > 12  # which still counts the effects


def test_a_group_that_is_crossed_with_another_is_left_out_in_closed_form():
    program, data, whole = simulated("crossed", 1)
    model = only(program, data, leave_out="subject", effort="quick")
    term = model.posterior["loo"].isel(row=0)
    assert model.loo.refitted <= 1
    assert_close(term["elpd"].item(), term["mcse"].item(), whole - of_crossed(data, data["subject"] != 1))


def test_hypotheses_and_other_priors_share_the_elimination(stan_file):
    model = only(stan_file(GROUPS), data := grouped_data(), hypothesis="b = 0")
    [test], [prior] = model.hypotheses, [prior for prior in model.priors if prior.parameter == "b"]
    assert_close(test.log_bf, test.mcse, of_groups(data, width=0) - of_groups(data))
    for variant in prior.variants:
        assert_close(variant.log_evidence, variant.mcse, of_groups(data, width=0.2 * variant.at))


def test_in_another_family_the_draws_are_moved_towards_each_doubtful_rows_posterior(stan_file):
    rng, group = np.random.default_rng(2), np.arange(72) % 24
    y = rng.poisson(np.exp(1 + 0.8 * rng.normal(size=24))[group])
    y[[3, 10]] += 12
    model = only(stan_file(COUNTS), {"N": 72, "J": 24, "group": group + 1, "y": y})
    z, spacing = midpoints(-7, 7, 1400)
    log_taus, its_spacing = midpoints(-3, 1.5, 90)
    taus, masses = np.exp(log_taus), log_taus - np.exp(log_taus) + its_spacing
    terms = stats.poisson.logpmf(y[:, None, None], np.exp(1 + taus[:, None] * z))
    sums = np.array([terms[group == each].sum(axis=0) for each in range(24)]) + stats.norm.logpdf(z) + spacing
    whole, rest = special.logsumexp(sums, axis=2), special.logsumexp(sums[group] - terms, axis=2)
    evidence = special.logsumexp(whole.sum(axis=0) + masses)
    exact = evidence - special.logsumexp(whole.sum(axis=0) - whole[group] + rest + masses, axis=1)
    found = model.posterior["loo"]
    assert_close(model.evidence.log_evidence, model.evidence.mcse, evidence)
    assert found["method"].values[[3, 10]].tolist() == ["integrated"] * 2
    assert np.all(np.abs(found["elpd"].values - exact) < 4 * found["mcse"].values + 0.002)
    assert_close(model.loo.elpd, model.loo.mcse, exact.sum())


def test_effects_that_are_integrated_out_may_pass_the_limit_on_parameters(stan_file):
    rng, group = np.random.default_rng(1), np.arange(10_400) // 2
    y = rng.normal(size=5200)[group] + rng.normal(size=10_400)
    text = """data { int N, J; array[N] int group; vector[N] y; } parameters { real<lower=0> tau; vector[J] u; }
        model { tau ~ exponential(1); u ~ %s; y ~ normal(u[group], 1); }"""
    data, (taus, spacing) = {"N": 10_400, "J": 5200, "group": group + 1, "y": y}, midpoints(0.8, 1.2, 400)
    sums, differences = (y[::2] + y[1::2]) / np.sqrt(2), (y[::2] - y[1::2]) / np.sqrt(2)
    values = stats.norm.logpdf(sums, 0, np.sqrt(1 + 2 * taus[:, None] ** 2)).sum(axis=1) - taus + spacing
    evidence = only(stan_file(text % "normal(0, tau)"), data, effort="quick").evidence
    assert_close(evidence.log_evidence, evidence.mcse, special.logsumexp(values) + stats.norm.logpdf(differences).sum())
    with pytest.raises(stancompare.InputError, match="has 5,201 parameters, and the limit is 5,000"):
        stancompare.compare(stan_file(text % "normal(0, tau)"), data, sampler="nuts", progress=False)
    [other] = stancompare.compare(stan_file(text % "logistic(0, tau)"), data, progress=False).models.values()
    assert other.failure.bad_input
    assert "has 5,201 parameters, and the limit is 5,000" in other.failure.message


def test_a_formula_gives_the_same_number_as_chains_and_a_bridge():
    rng, (subject, item) = np.random.default_rng(1), np.divmod(np.arange(240), 8)
    x = (subject + item) % 2 - 0.5
    logits = x * (1 + rng.normal(size=30)[subject] / 2) + rng.normal(size=30)[subject] + rng.normal(size=8)[item]
    table = pd.DataFrame({"y": rng.binomial(1, special.expit(logits)), "x": x, "subject": subject, "item": item})
    formula, options = "y ~ x + (x | subject) + (1 | item)", {"family": "bernoulli", "effort": "quick"}
    ours = only(formula, table, **options).evidence
    [theirs] = stancompare.compare(formula, table, sampler="nuts", seed=1, progress=False, **options).models.values()
    assert_close(ours.log_evidence, np.hypot(ours.mcse, theirs.evidence.mcse), theirs.evidence.log_evidence)


def test_a_normal_mixed_model_keeps_its_check_of_calibration():
    result = stancompare.compare("Reaction ~ Days + (Days | Subject)", example="sleepstudy", seed=1, progress=False)
    assert loo_probabilities(*result.models.values()) is not None


def test_draws_from_far_out_in_the_priors_add_nothing_to_the_error(stan_file):
    """They start far up an exponential link, or where a negative binomial's density is only rounding error."""
    rng, group = np.random.default_rng(1), np.arange(120) % 30
    data = {"N": 120, "J": 30, "group": group + 1, "y": rng.poisson(np.exp(1 + rng.normal(size=30))[group])}
    text = COUNTS.replace("tau;", "tau, shape;").replace("tau ~ exponential(1)", "tau ~ cauchy(0, 5)")
    text = text.replace("y ~ poisson_log(1 + tau * z[group])", "y ~ neg_binomial_2_log(1 + tau * z[group], shape)")
    evidence = only(stan_file(text.replace("z ~", "shape ~ inv_gamma(0.4, 0.3); z ~")), data, effort="quick").evidence
    assert evidence.mcse < 0.01


def exact_loo(y, designs, masses):
    def evidence(kept):
        return special.logsumexp(linear(y[kept], designs[:, kept]) + masses)

    return np.array([evidence(slice(None)) - evidence(np.arange(len(y)) != row) for row in range(len(y))])


def test_a_balanced_design_with_equal_scales_has_no_row_that_the_probe_leaves_still(stan_file):
    rng, group, x = np.random.default_rng(1), np.arange(40) // 4, np.tile([-1.0, 1], 20)
    y = rng.normal(size=10)[group] + rng.normal(size=10)[group] * x + rng.normal(size=40) / 2
    text = GROUPS.replace("J] z", "J] z, w").replace("0, 0.2", "0, 2").replace("z ~", "w ~ std_normal(); z ~")
    text = text.replace("tau * z[group]", "tau * (z[group] + w[group] .* x)")
    loo = only(stan_file(text), {"N": 40, "J": 10, "group": group + 1, "x": x, "y": y}, effort="quick").loo
    (taus, masses), members = scales(), np.eye(10)[group]
    designs = np.array([np.c_[np.full(40, 2), 2 * x, t * members, t * members * x[:, None]] for t in taus])
    assert_close(loo.elpd, loo.mcse, exact_loo(y, designs, masses).sum())


def test_the_partner_of_a_wild_value_is_refitted_since_without_it_the_pair_takes_that_value_up():
    rng, group = np.random.default_rng(1), np.arange(32) // 2
    y = rng.normal(size=16)[group] + rng.normal(size=32) + 1000 * (np.arange(32) == 5)
    terms = only("y ~ 1 + (1 | g)", pd.DataFrame({"y": y, "g": group})).posterior["loo"]
    assert terms["method"].values[4] == "refit"
    assert terms["elpd"].values[4] < -60


def test_a_regression_whose_coefficients_all_have_t_priors_is_no_mixed_model(stan_file):
    rng = np.random.default_rng(1)
    text = """data { matrix[50, 5] X; vector[50] y; } parameters { vector[5] b; real<lower=0> sigma, nu; }
        model { b ~ cauchy(0, 1); sigma ~ exponential(1); nu ~ gamma(2, 0.1); y ~ student_t(nu, X * b, sigma); }"""
    assert only(stan_file(text), {"X": rng.normal(size=(50, 5)), "y": rng.normal(size=50)}).loo.status == "ok"


def test_rows_that_move_the_hubs_far_are_refitted_where_the_prior_and_the_data_conflict(stan_file):
    rng, group = np.random.default_rng(1), np.arange(32) // 2
    y = rng.normal(size=16)[group] + rng.normal(size=32) + 9.5
    text = """data { array[32] int group; vector[32] y; } parameters { real a; real<lower=0> sigma, tau; vector[16] z; }
        model { a ~ normal(0, 1); sigma ~ cauchy(0, 1); tau ~ cauchy(0, 1); z ~ std_normal();
        y ~ normal(a + tau * z[group], sigma); }"""
    loo = only(stan_file(text), {"group": group + 1, "y": y}, effort="quick").loo
    assert abs(loo.elpd + 53.4712) < 3 * loo.mcse  # by quadrature over sigma and tau
