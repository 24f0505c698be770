"""Bayes factors of hypotheses about fitted programs and formulas, against exact values."""

import numpy as np
import pytest
from exact_hypotheses import CASES
from formulas import table
from scipy import integrate, special, stats

import stancompare
from stancompare.output import repeat
from stancompare.output.report import document

pytestmark = pytest.mark.slow


def assert_exact(result, exact):
    prior, posterior = exact(0), exact(1)
    for test in (test for test in result.hypotheses if test.hypothesis in prior):
        before, after = prior[test.hypothesis], posterior[test.hypothesis]
        assert test.note is None, test
        assert abs(test.log_bf - np.log(after / before)) < 4 * test.mcse + 2e-4 and test.mcse < 0.02, test
        if not test.is_point:
            against = special.logit(after) - special.logit(before)
            assert abs(test.log_bf_complement - against) < 4 * test.mcse_complement + 2e-4, test
            assert abs(test.probability - after) < 4 * test.probability_mcse + 2e-4 * after, test


def test_a_small_standardised_effect_is_weighed_far_from_the_posterior():
    rng = np.random.default_rng(0)
    x = rng.normal(size=64)
    y = -1.7 * x + rng.normal(size=64)
    (test,) = run("y ~ x", {"x": x, "y": y}, ["-0.1 < x / sigma < 0.1"], prior="jzs").hypotheses
    fit, prior = stats.linregress(x, y), stats.cauchy(0, 2**0.5 / 4 / x.std())

    def density(size):
        """Under Jeffreys's prior the data act through the t statistic alone, which is noncentral."""
        t, shift = fit.slope / fit.stderr, size * x.std() * 8
        return prior.pdf(size) * (stats.chi.pdf(roots, 62) * roots) @ stats.norm.pdf(t * roots / 62**0.5 - shift)

    roots = np.linspace(0, 15, 1500)
    inside, total = (integrate.quad(density, *ends, epsabs=0)[0] for ends in ((-0.1, 0.1), (-4, 0.1)))
    exact = np.log(inside / total / (2 * prior.cdf(0.1) - 1))
    assert test.log_bf == pytest.approx(exact, abs=4 * test.mcse)


def test_an_intercept_is_weighed_only_under_a_prior_about_0():
    (centred,) = run("y ~ 1", table(), ["Intercept / sigma = 0"]).hypotheses
    assert centred.log_bf is None and "Add the formula `y ~ 0`" in centred.note
    result = run(["y ~ 1", "y ~ 0"], table().assign(y=lambda rows: rows.y - 1), ["Intercept / sigma = 0"])
    (test,), factor = result.hypotheses, result.bayes_factor("y ~ 0", "y ~ 1")
    assert test.log_bf == pytest.approx(factor.log_bf, abs=4 * np.hypot(test.mcse, factor.mcse))


def run(model, data, hypotheses, **options):
    return stancompare.compare(model, data, hypothesis=list(hypotheses), effort="quick", progress=False, **options)


def test_constrained_parameters(stan_file):
    program, data, exact = CASES["counts"]
    statements = ["p[1] > 0.8", "odds = 1", "share[1] < share[2] < share[3]", "p[1] > 0", "p[3] = 1"]
    result = run(stan_file(program), data, statements)
    assert_exact(result, exact)
    certain, edge = result.hypotheses[-2:]
    assert (certain.log_bf, certain.log_bf_complement) == (0, None)
    assert edge.log_bf is None and "on their edge" in edge.note


@pytest.fixture(scope="module")
def schools(stan_file):
    program, data, _ = CASES["centred"]
    return run(stan_file(program), data, ["mu = 0", "mu < -15", "theta[1] = theta[2]"])


def test_a_funnel(schools):
    assert_exact(schools, CASES["centred"][2])
    assert "speak very strongly against `mu < -15`" in schools.verdict[0]


def test_an_infinite_prior_density_gives_no_number(schools):
    assert schools.hypotheses[-1].log_bf is None and "may be infinite" in schools.hypotheses[-1].note


def test_hypotheses_are_shown_saved_and_repeated(schools, tmp_path):
    assert schools.table("hypotheses").loc[("mu = 0", "model"), "log_bf"] == schools.hypotheses[0].log_bf
    assert "may be infinite" in " ".join(str(schools).split()) and "## Hypotheses" in document(schools, tmp_path)
    assert "--hypothesis 'mu < -15'" in repeat.command(schools.run, schools.models)
    schools.save(tmp_path)
    assert stancompare.load(tmp_path).hypotheses == schools.hypotheses


def test_a_coefficient_of_a_formula():
    formula, data, exact = CASES["slope"]
    result = run(formula, data, exact(0))
    assert_exact(result, exact)
    assert "need not be the same as leaving the term out" in " ".join(str(result).split())
    assert "also tests the prior of `sigma`" in result.verdict[0]


def test_under_an_improper_scale_only_what_ignores_it_has_a_number():
    result = run(["y ~ x", "y ~ 1"], table(30), ["x / sigma = 0", "x > 0", "x = 0", "x > 100"], prior="jzs")
    effect, sign, *with_units = result.hypotheses
    (factor,) = result.bayes_factors
    without_x = factor.log_bf * (1 if factor.numerator == "y ~ 1" else -1)
    assert abs(effect.log_bf - without_x) < 4 * np.hypot(effect.mcse, factor.mcse)
    assert abs(sign.log_bf - np.log(2 * sign.probability)) < 4 * sign.mcse
    assert all(test.log_bf is None and "`sigma`, whose prior is improper" in test.note for test in with_units)


def test_of_many_formulas_the_best_one_with_the_term_is_tested():
    data = table(200).assign(u=np.random.default_rng(1).normal(size=200))
    result = run("y ~ x + arm + w + u", data, ["u > 0"], subsets=True)
    having = {name: share for name, share in result.probabilities.items() if "u" in result.models[name].terms}
    assert result.hypotheses[0].model == max(having, key=having.get) and len(result.hypotheses) < 4
    assert result.hypotheses[0].log_bf is not None


def test_each_group_has_its_own_number():
    data = table(60).assign(half=[1, -1] * 30)
    result = run("y ~ x", data.assign(x=data.x * data.half), ["x > 0"], by="half")
    odds = result.table().set_index("group")["log_bf_complement_y ~ x: x > 0"]
    assert odds["1"] > 1 and odds["-1"] < -1 and "against negation" in " ".join(str(result).split())


def test_the_spread_of_a_varying_slope_has_the_name_that_is_printed():
    (model,) = stancompare.compare("y ~ (0 + x | site)", table(), effort="quick", progress=False).models.values()
    name = next(name for name in model.parameters if name.startswith("sd"))
    (test,) = run("y ~ (0 + x | site)", table(), [f"`{name}` > {model.parameters[name].upper}"]).hypotheses
    assert test.probability == pytest.approx(0.025, abs=0.012)


def test_an_order_of_labels_does_not_depend_on_the_baseline():
    data = table(60)
    first = run("y ~ arm", data, ["arm[low] < arm[high] < arm[mid]"]).hypotheses[0]
    second = run("y ~ arm", data.replace({"low": "a"}), ["arm[a] < arm[high] < arm[mid]"]).hypotheses[0]
    assert abs(first.log_bf - second.log_bf) < 4 * np.hypot(first.mcse, second.mcse)
    # With equal groups, each of the six orders is as probable as another under the prior.
    assert abs(first.log_bf - np.log(6 * first.probability)) < 4 * first.mcse
