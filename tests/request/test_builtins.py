"""The built-in models against values from quadrature."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stancompare
from stancompare.inputs.data import load_data
from stancompare.request.location_scale import builtin
from stancompare.run import data_sets

EXACT = {
    ("nb10", "default"): (-334.3476, -317.2301),
    ("nb10", "likelihood-interval"): (-330.3890, -312.1273),
    ("speeds", "default"): (-18.6864, -18.7092),
    ("speeds", "likelihood-interval"): (-18.5067, -18.6461),
}


def compare(values, **options):
    return stancompare.compare(data=values, **{"seed": 1, "progress": False} | options)


@pytest.mark.parametrize(("data", "prior"), EXACT)
@pytest.mark.slow
def test_evidence(request, data, prior):
    result = compare(request.getfixturevalue(data), prior=prior, target_mcse=0.005)
    for name, exact in zip(("normal", "student_t"), EXACT[data, prior], strict=True):
        evidence = result.models[name].evidence
        assert evidence.mcse <= 0.005
        assert evidence.log_evidence == pytest.approx(exact, abs=4 * evidence.mcse + 0.0005)
    if data == "speeds":
        estimate = result.models["student_t"].evidence.estimates["laplace_mle"]
        assert estimate.log_evidence is None
        assert "`nu`" in estimate.note
        assert "No Laplace MLE or BIC for `student_t`" in str(result)
        assert "cannot tell" in result.verdict[0]
        assert ("interval-limit" in str(result)) == (prior == "likelihood-interval")


def test_drapers_approximations_on_nb10(nb10_result):
    for name, laplace, bic in (("normal", -330.410637, -332.665362), ("student_t", -312.266393, -314.995688)):
        estimates = nb10_result.models[name].evidence.estimates
        assert estimates["laplace_mle"].log_evidence == pytest.approx(laplace, abs=2e-5)
        assert estimates["bic"].log_evidence == pytest.approx(bic, abs=2e-5)


def test_the_verdict_on_nb10(nb10_result):
    assert "favour `student_t` very strongly" in nb10_result.verdict[0]
    assert "(LOO) agrees" in nb10_result.verdict[0]
    assert {row.value for row in nb10_result.influential[:2]} == {437, 375}
    assert nb10_result.models["normal"].parameters["mu"].mean == pytest.approx(404.59, abs=0.06)
    assert nb10_result.models["student_t"].loo.elpd == pytest.approx(-311.5574, abs=0.25)


@pytest.mark.parametrize("prior", ["default", "likelihood-interval"])
@pytest.mark.parametrize(("factor", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e9)])
@pytest.mark.slow
def test_units_do_not_move_the_bayes_factor(nb10, prior, factor, offset):
    factor = compare(nb10 * factor + offset, prior=prior).bayes_factor("student_t", "normal")
    normal, student_t = EXACT["nb10", prior]
    assert factor.log_bf == pytest.approx(student_t - normal, abs=4 * factor.mcse + 0.0001)


def test_the_same_seed_gives_the_same_numbers_on_any_number_of_cores(nb10_result):
    again = stancompare.compare(example="nb10", seed=1, cores=1, progress=False)
    assert (again.bayes_factors, again.loo_differences) == (nb10_result.bayes_factors, nb10_result.loo_differences)
    other = stancompare.compare(example="nb10", seed=2, progress=False)
    assert other.bayes_factors != nb10_result.bayes_factors


@pytest.mark.parametrize("prior", ["default", "likelihood-interval"])
@pytest.mark.slow
def test_the_t_evidence_is_withheld_where_half_the_values_are_equal(prior):
    result = compare([1, 1, 1, 2.5, 4, 7], prior=prior)
    assert result.models["normal"].evidence.status == "ok"
    assert (result.bayes_factors, result.probabilities) == ([], None)
    with pytest.raises(stancompare.Withheld, match="3 of the 6 values"):
        result.bayes_factor("normal", "student_t")


@pytest.mark.parametrize("change", [0.3, 0.0])
@pytest.mark.parametrize("tied", [4, 7])
def test_values_that_differ_by_rounding_error_are_equal(change, tied):
    before = np.array([10.1, 70.2, 130.7, 260.9, 520.3, 33.3, 1.7, 8.8])
    changes = np.array([change] * tied + [0.9, -0.4, 1.2, 0.6][: 8 - tied])
    values = (before + 0.1 + changes) - before - 0.1
    assert len(set(values[:tied])) > 1

    def outcome(values):
        try:
            return builtin("student_t", load_data(values).sample(None), "default").ties().message
        except stancompare.InputError as error:
            return str(error)

    assert outcome(values) == outcome(changes)


@pytest.mark.parametrize("size", [1e170, 1e-170])
def test_sizes_whose_squares_overflow_are_refused(speeds, size):
    with pytest.raises(stancompare.InputError, match="other units"):
        compare(speeds * size)


def normal_log_evidence(values, centre, scale):
    """Integrate the built-in normal model on a grid of log sigma and of mu in standard errors."""
    log_sigma = np.log(values.std()) + np.linspace(-4, 4, 801)[:, None]
    sigma = np.exp(log_sigma)
    # Where sigma is huge, the prior of mu is far narrower than its likelihood.
    steps = np.linspace(-25, 25, 4001)
    mu, widths = centre + scale * np.sinh(steps), scale * np.cosh(steps) * (steps[1] - steps[0])
    likelihood = -len(values) * (
        log_sigma + np.log(2 * np.pi) / 2 + (values.var() + (values.mean() - mu) ** 2) / (2 * sigma**2)
    )
    prior = stats.t.logpdf(mu, 3, centre, 2.5 * scale) + stats.norm.logpdf(log_sigma, np.log(scale), 2)
    return special.logsumexp(likelihood + prior, b=0.01 * widths)


@pytest.mark.slow
def test_a_code_for_a_missing_value_is_named_and_left_out_exactly():
    values = np.append(np.random.default_rng(3).normal(5, 1, 24).round(2), 99999999999)
    result = compare(values, models=["normal"])
    assert any("99999999999 in row 24" in note for note in result.notes)
    centre, scale = np.median(values), 1.4826 * stats.median_abs_deviation(values)
    exact = normal_log_evidence(values, centre, scale) - normal_log_evidence(values[:-1], centre, scale)
    loo = result.models["normal"].posterior["loo"]
    assert float(loo["elpd"][-1]) == pytest.approx(exact, abs=4 * float(loo["mcse"][-1]) + 0.001)


@pytest.mark.parametrize(("prior_uses_data", "status", "refitted"), [(0, "ok", 1), (1, "approximate", 0)])
@pytest.mark.slow
def test_a_program_is_refitted_without_a_huge_value_unless_its_prior_uses_it(
    stan_file, prior_uses_data, status, refitted
):
    program = """data { int N; vector[N] y; int prior_uses_data; }
transformed data { real width = prior_uses_data ? log(max(y)) : 2.5; }
parameters { real mu; real<lower=0> sigma; }
model { mu ~ student_t(3, 0, width); sigma ~ lognormal(0, 2); y ~ normal(mu, sigma); }"""
    values = np.append(np.random.default_rng(3).normal(5, 1, 24).round(2), 99999999999)
    constants = {"prior_uses_data": prior_uses_data}
    model = compare(values, models=[stan_file(program)], constants=constants).models["model"]
    assert (model.loo.status, model.loo.refitted) == (status, refitted)
    if refitted:
        exact = normal_log_evidence(values, 0, 1) - normal_log_evidence(values[:-1], 0, 1)
        loo = model.posterior["loo"]
        assert float(loo["elpd"][-1]) == pytest.approx(exact, abs=4 * float(loo["mcse"][-1]) + 0.001)
    else:
        assert any("y[25]" in finding.message for finding in model.findings)


@pytest.mark.parametrize("step", ["fingerprint", "comparison_of"])
@pytest.mark.slow
def test_any_failure_of_one_group_leaves_the_others(monkeypatch, speeds, step, tmp_path):
    real, calls = getattr(data_sets, step), itertools.count()
    monkeypatch.setattr(data_sets, step, lambda *arguments: real(*arguments) if next(calls) else 1 / 0)
    frame = pd.DataFrame({"site": np.repeat(["a", "b"], len(speeds)), "y": np.tile(speeds, 2)})
    result = compare(frame, models=["normal"], by="site", cores=1, out=tmp_path)
    assert result.refused == {"a": "ZeroDivisionError: division by zero"}
    evidence = result.groups["b"].models["normal"].evidence
    assert evidence.log_evidence == pytest.approx(EXACT["speeds", "default"][0], abs=4 * evidence.mcse + 0.0005)


def test_the_fitted_density_integrates_to_one(nb10_result):
    fitted = nb10_result.models["normal"].posterior["fitted"]
    assert np.trapezoid(fitted["density"], fitted["x"]) == pytest.approx(1, abs=0.002)


def test_arviz_accepts_the_posterior(nb10_result):
    import arviz_stats

    model = nb10_result.models["student_t"]
    # Plain PSIS has a Monte Carlo error of about 0.05 here.
    assert arviz_stats.loo(model.posterior).elpd == pytest.approx(-311.5574, abs=0.25)
    assert arviz_stats.summary(model.posterior, var_names=["nu"]).shape[0] == 1
