"""The analyses that follow the evidence, against closed forms."""

import conjugate
import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import stancompare

PRIORS = {"near": {"prior_mean": 20.0, "prior_sd": 5.0}, "far": {"prior_mean": 10.0, "prior_sd": 2.0}}


def compare(models, data, **options):
    return stancompare.compare(models, data, progress=False, **options)


def close(estimate, exact, error):
    return abs(estimate - exact) <= 4 * error + 1e-4


@pytest.fixture(scope="module")
def pair(known_sigma, speeds):
    per_model = {name: {"constants": prior} for name, prior in PRIORS.items()}
    options = {"per_model": per_model, "vary": {"sigma": [3, 5, 9]}, "average": "mu", "model_prior": "near=1,far=3"}
    return compare([known_sigma(name) for name in PRIORS], conjugate.data(speeds), **options)


@pytest.fixture(scope="module")
def shares(speeds):
    return special.softmax(np.log([1, 3]) + [conjugate.evidence(speeds, **prior) for prior in PRIORS.values()])


@pytest.mark.slow
def test_sensitivity_curves(pair, speeds):
    def log_bf(stretched=None, factor=1.0, **changes):
        widths = {name: prior["prior_sd"] * (factor if name == stretched else 1) for name, prior in PRIORS.items()}
        near, far = (
            conjugate.evidence(speeds, **PRIORS[name] | {"prior_sd": widths[name]} | changes) for name in PRIORS
        )
        return near - far

    sensitivity = pair.sensitivity
    assert (sensitivity.numerator, sensitivity.left_out, len(sensitivity.priors)) == ("near", [], 2)
    for curve in sensitivity.priors:
        assert [point.at for point in curve.points] == [0.5, 1, 2]
        assert all(close(point.log_bf, log_bf(curve.models[0], point.at), point.mcse) for point in curve.points)
    assert all(close(point.log_bf, log_bf(sigma=point.at), point.mcse) for point in sensitivity.constants[0].points)
    ranges = {name: np.ptp([log_bf(name, factor) for factor in (0.5, 1, 2)]) for name in PRIORS}
    assert sensitivity.priors[0].models == [max(ranges, key=ranges.get)]
    assert sensitivity.verdict_changes


@pytest.mark.slow
def test_model_prior_and_decision_rules(pair, shares):
    assert [pair.probabilities[name] for name in PRIORS] == pytest.approx(shares, abs=1e-3)
    assert pair.decision.model_prior == pytest.approx({"near": 0.25, "far": 0.75})
    assert (pair.decision.by_evidence, pair.decision.by_probability) == ("near", list(PRIORS)[shares.argmax()])
    assert pair.decision.flip_log_odds == pair.bayes_factor("near", "far").log_bf


@pytest.mark.slow
def test_prior_predictive(pair):
    draws = pair.models["near"].posterior["prior_predictive"]["y"].to_numpy()[0]
    assert stats.kstest(draws[:, 0], stats.norm(20, np.hypot(5, 5)).cdf).pvalue > 0.001
    assert stats.kstest(draws.mean(axis=1), stats.norm(20, np.sqrt(25 + 25 / 5)).cdf).pvalue > 0.001
    mean = pair.models["near"].predictive.checks[0]
    assert mean.prior == pytest.approx(stats.norm(20, np.sqrt(30)).sf(mean.observed), abs=4 * 0.5 / np.sqrt(len(draws)))


@pytest.mark.slow
def test_averaged_predictive_and_its_variance(pair, shares, speeds):
    means, variances = np.array([conjugate.posterior(speeds, **prior) for prior in PRIORS.values()]).T
    averaging = pair.averaging
    assert averaging.variance.noise == pytest.approx(25)
    assert averaging.variance.parameters == pytest.approx(shares @ variances, rel=0.1)
    assert averaging.variance.models == pytest.approx(shares @ (means - shares @ means) ** 2, rel=0.1)
    assert averaging.shared["mu"].mean == pytest.approx(shares @ means, abs=0.15)
    for level, value in averaging.averaged.items():
        assert shares @ stats.norm(means, np.sqrt(25 + variances)).cdf(value) == pytest.approx(float(level), abs=0.015)


@pytest.mark.slow
def test_loo_its_calibration_and_stacking(pair, speeds):
    exact = np.column_stack([conjugate.loo(speeds, **prior) for prior in PRIORS.values()])
    for name, total in zip(PRIORS, exact.sum(axis=0), strict=True):
        assert close(pair.models[name].loo.elpd, total, pair.models[name].loo.mcse)
    best = optimize.minimize_scalar(lambda w: -np.log(np.exp(exact) @ [w, 1 - w]).sum(), bounds=(0, 1)).x
    assert pair.stacking.weights["near"] == pytest.approx(best, abs=0.02)
    means, variances = np.array([conjugate.posterior(np.delete(speeds, i)) for i in range(5)]).T
    pit = pair.models["near"].posterior["predictive"]["loo_pit"]
    np.testing.assert_allclose(pit, stats.norm(means, np.sqrt(25 + variances)).cdf(speeds), atol=0.04)


@pytest.mark.slow
def test_drapers_route(pair, speeds):
    model = pair.models["near"]
    mle, se = speeds.mean(), 5 / np.sqrt(5)
    mu, terms = model.likelihood.parameters["mu"], model.likelihood.terms
    assert (mu.estimate, mu.se) == pytest.approx((mle, se))
    assert mu.interval_95 == pytest.approx(stats.norm(mle, se).interval(0.95))
    assert mu.interval_9999 == pytest.approx(stats.norm(mle, se).interval(0.9999))
    assert model.likelihood.declarations == ["real<lower=7.29, upper=24.70> mu;"]
    expected = stats.norm(mle, 5).logpdf(speeds).sum(), stats.norm(20, 5).logpdf(mle), np.log(2 * np.pi) / 2, np.log(se)
    assert tuple(dict(terms).values()) == pytest.approx(expected)
    assert sum(expected) == pytest.approx(model.evidence.estimates["laplace_mle"].log_evidence)
    by_prior = model.evidence.estimates["prior_mc"]
    assert close(by_prior.log_evidence, conjugate.evidence(speeds), by_prior.mcse)


def test_the_built_in_terms_are_on_the_datas_scale(nb10_result):
    likelihood = nb10_result.models["normal"].likelihood
    widths = [np.diff(mle.interval_9999)[0] for mle in likelihood.parameters.values()]
    assert likelihood.terms.log_prior == pytest.approx(-np.log(widths).sum(), abs=1e-6)
    assert likelihood.terms.information == pytest.approx(-np.log(11.667815) / 2, abs=1e-5)
    assert likelihood.parameters["sigma"].interval_9999 == pytest.approx((5.000984, 8.710120), abs=1e-5)


@pytest.mark.slow
def test_prior_mc_is_marked_as_failed_under_a_wide_prior(known_sigma, nb10):
    evidence = compare(known_sigma(), conjugate.data(nb10, 5, 0, np.sqrt(1000))).models["model"].evidence
    assert close(evidence.log_evidence, -421.614672, evidence.mcse)
    failed = evidence.estimates["prior_mc"]
    assert (failed.log_evidence, failed.ess < 2) == (None, True)
    assert "Failed" in failed.note


@pytest.mark.slow
def test_lindleys_paradox(known_sigma, speeds):
    point = known_sigma("null").with_name("null.stan")
    point.write_text("data { int N; vector[N] y; } model { y ~ normal(20, 5); }")
    sensitivity = compare([known_sigma(), point], conjugate.data(speeds), vary={"prior_sd": [5, 50, 500]}).sensitivity
    assert sensitivity.constants[0].points[-1].favoured == "null"
    assert "Lindley" in sensitivity.summary


@pytest.mark.parametrize("seed", [2, 4, 14])
@pytest.mark.slow
def test_loo_mends_an_outliers_term(seed):
    loo = compare("normal", None, example="nb10", seed=seed).models["normal"].loo
    assert (loo.status, loo.refitted > 0) == ("ok", True)
    assert loo.mcse < 0.03
    assert loo.elpd == pytest.approx(-332.8656, abs=0.1)


def without_importance_sampling(tools, model, settings):
    from unittest import mock

    from stancompare.evidence.importance import Weighed
    from stancompare.fitting import Fitted
    from stancompare.run.job import run_job
    from stancompare.stan.toolchain import Machine

    with mock.patch.object(Fitted, "integral", return_value=Weighed()):
        return run_job(model, settings, {}, Machine(tools, settings.seed)).record


@pytest.mark.slow
def test_chains_refit_a_term_where_importance_sampling_cannot(known_sigma, in_worker):
    from stancompare.request.request import make_request

    y = np.append(np.linspace(18, 22, 12), 150.0)

    def record(effort):
        request = make_request(known_sigma(), {"data": conjugate.data(y), "effort": effort, "sampler": "nuts"})
        return in_worker(without_importance_sampling, request.prepare(request.load())[0][0], request.settings)

    quick, loo = record("quick"), record("standard").loo
    assert quick.loo.status == "approximate"
    assert "high-pareto-k" in [finding.code for finding in quick.findings]
    assert (loo.status, loo.refitted > 0) == ("ok", True)
    assert close(loo.elpd, conjugate.loo(y).sum(), loo.mcse)


BOUNDED = """data { int N; vector[N] y; }
parameters { real<lower=-1, upper=3> mu; }
model { y ~ normal(mu, 2); }
generated quantities { array[N] real y_rep = normal_rng(rep_vector(mu, N), 2); }"""
Y = np.array([2.5, 4.0, 3.1])


def uniform_evidence(low, high):
    return np.log(integrate.quad(lambda mu: stats.norm(mu, 2).pdf(Y).prod(), low, high)[0] / (high - low))


@pytest.mark.slow
def test_a_prior_whose_support_grows_is_named_and_then_refitted_on_request(stan_file):
    models = {
        effort: compare(stan_file(BOUNDED), {"N": 3, "y": Y}, effort=effort).models["model"]
        for effort in ("standard", "thorough")
    }
    narrower, wider = models["standard"].priors[0].variants
    assert close(narrower.log_evidence, uniform_evidence(0, 2), narrower.mcse)
    assert wider.log_evidence is None
    assert "--effort thorough" in wider.note
    wider = models["thorough"].priors[0].variants[1]
    assert wider.method == "refitted"
    assert close(wider.log_evidence, uniform_evidence(-3, 5), wider.mcse)

    assert models["standard"].predictive.source == "y_rep"
    moments = models["standard"].posterior["predictive"].to_dataset().mean()
    assert float(moments["noise"]) == pytest.approx(4, rel=0.07)
    assert float(moments["parameters"]) == pytest.approx(models["standard"].parameters["mu"].sd ** 2, abs=0.15)


@pytest.mark.parametrize("prior", ["default", "likelihood-interval"])
@pytest.mark.slow
def test_the_built_ins_get_every_prior_varied(speeds, prior):
    result = compare(None, speeds, prior=prior)
    assert result.sensitivity.left_out == []
    shared = [curve.name for curve in result.sensitivity.priors if len(curve.models) == 2]
    assert sorted(shared) == (["mu", "sigma"] if prior == "default" else [])
    assert result.averaging.variance.noise is None

    # The normal model with sigma's prior twice as wide on the log scale, by quadrature.
    log_sigma, mu = np.linspace(-8, 12, 4001)[:, None], np.linspace(-300, 330, 6301)
    if prior == "default":
        centre, scale = np.median(speeds), 1.4826 * stats.median_abs_deviation(speeds)
        density = stats.norm(np.log(scale), 4).pdf(log_sigma) * stats.t(3, centre, 2.5 * scale).pdf(mu)
    else:
        (a, b), (c, d) = (mle.interval_9999 for mle in result.models["normal"].likelihood.parameters.values())
        source = np.sqrt(np.exp(log_sigma) * (c + d) / 2)
        density = stats.uniform(c, d - c).pdf(source) * source / 2 * stats.uniform(a, b - a).pdf(mu)
    squares = ((speeds - speeds.mean()) ** 2).sum() + 5 * (mu - speeds.mean()) ** 2
    likelihood = np.exp(-5 * log_sigma - squares / (2 * np.exp(2 * log_sigma))) / (2 * np.pi) ** 2.5
    wider = result.models["normal"].priors[1].variants[1]
    assert close(wider.log_evidence, np.log((density * likelihood).sum() * 0.005 * 0.1), wider.mcse + 0.001)


def test_varying_a_constant_that_the_models_set_apart_is_refused(known_sigma, speeds):
    per_model = {name: {"constants": prior} for name, prior in PRIORS.items()}
    with pytest.raises(stancompare.InputError, match="different values of `prior_sd`"):
        compare(
            [known_sigma(name) for name in PRIORS],
            conjugate.data(speeds),
            per_model=per_model,
            vary={"prior_sd": [1, 9]},
        )


TRUNCATED = """data { int N; vector[N] y; }
parameters { real mu; }
model { mu ~ normal(0, 5); y ~ normal(mu, 1) T[0, ]; }"""


@pytest.mark.slow
def test_prior_mc_on_a_truncated_likelihood(stan_file):
    """Stan's normal tail is 0 beyond 8.25 standard deviations, so its truncated density is infinite there."""
    model = compare(stan_file(TRUNCATED), {"N": 3, "y": Y}).models["model"]

    def moment(power):
        def integrand(mu):
            log_likelihood = stats.truncnorm(-mu, np.inf, mu).logpdf(Y).sum()
            return np.exp(power * log_likelihood) * stats.norm(0, 5).pdf(mu)

        return integrate.quad(integrand, -30, 30, points=[3], epsabs=0)[0]

    estimate = model.evidence.estimates["prior_mc"]
    assert estimate.ess == pytest.approx(5000 * moment(1) ** 2 / moment(2), rel=0.1)  # the first tenth is enough
    assert close(estimate.log_evidence, np.log(moment(1)), estimate.mcse)


def test_a_verdict_that_other_settings_overturn_says_so_at_once(pair, nb10_result):
    assert pair.verdict[0].split(". ")[1].startswith("That verdict does not hold")
    assert "That verdict" not in nb10_result.verdict[0]


def test_parameters_share_a_panel_only_if_they_mean_the_same(pair, nb10_result):
    def overlaid(result):
        panels = result.figure("profiles").axes
        return [axes.get_xlabel() for axes in panels if len(axes.get_legend_handles_labels()[1]) > 1]

    assert overlaid(nb10_result) == overlaid(pair) == ["mu"]
    assert overlaid(pair.model_copy(update={"averaging": None})) == []


@pytest.mark.slow
def test_calibration_of_many_rows_is_exact_though_few_draws_weigh_it(known_sigma):
    y = np.random.default_rng(1).normal(20, 5, 20_000)
    table = compare(known_sigma(), conjugate.data(y)).models["model"].posterior["predictive"]
    errors = table["loo_pit"] - stats.norm(y.mean(), 5).cdf(table["observed"])
    # That is the error of 4,000 replicates. The 250 draws at which the weights are known would give 0.026.
    assert np.sqrt(np.mean(errors**2)) < 0.008


@pytest.mark.slow
def test_only_a_declared_offset_keeps_a_parameter_from_being_profiled(stan_file):
    text = """data { vector[2] y, z; }
parameters { real offset_mm; real<offset=offset_mm> b; }
model { offset_mm ~ normal(0, 10); b ~ normal(0, 10); y ~ normal(offset_mm, 1); z ~ normal(b, 1); }"""
    parameters = compare(stan_file(text), {"y": [1, 2], "z": [3, 5]}).models["model"].likelihood.parameters
    assert parameters["offset_mm"].interval_95 == pytest.approx(stats.norm(1.5, 0.5**0.5).interval(0.95), abs=1e-4)
    assert parameters["b"].interval_95 is None
