"""The user's own priors of formulas: how they are read, and exact values under them."""

import numpy as np
import pytest
from scipy import special, stats

import stancompare
from stancompare.errors import InputError
from tests.formulas import only, prepared, table


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("z ~ normal(0, 1)", "no formula has that"),
        ("sd ~ normal(0, 1)", "no formula has that"),
        ("x ~ normal(0, s)", "distribution with numbers"),
        ("x ~ normal(0, 1); target += 1", "distribution with numbers"),
        ("x ~ normal(0, 1e999)", "distribution with numbers"),
        ("x ~ poisson(2)", "continuous"),
        ("x ~ student_t(0, 1)", "takes 3 numbers"),
        ("x ~ normal(0, -1)", "argument 2"),
        ("x ~ uniform(2, 1)", "above 2"),
        ("x ~ normal(0, 1) T[2, 1]", "next to no probability"),
        ("sigma ~ uniform(-2, -1)", "next to no probability"),
        (["x:w ~ normal(0, 1)", "w : x ~ normal(0, 2)"], "two priors"),
        (["arm ~ cauchy(0, 1)", "arm[low] ~ cauchy(0, 2)", "arm[mid] ~ cauchy(0, 2)"], "has another prior"),
        (["jzs", "sigma ~ normal(0, 1)"], "jzs sets"),
        (["jzs", "default"], "Give one"),
    ],
)
def test_a_statement_that_cannot_be_meant_is_refused(prior, message):
    with pytest.raises(InputError, match=message):
        prepared("y ~ x * w + arm", prior=prior)


def test_the_most_particular_name_wins():
    priors = ["arm ~ normal(0, 1)", "arm[mid] ~ normal(1, 1)", "sd ~ exponential(1)", "sd(x|site) ~ normal(0, 2)"]
    design = only("y ~ arm + (x || site)", prior=priors).design
    assert {prior.text: prior.quantities for prior in design.own_priors} == {
        "arm ~ normal(0, 1)": ("arm[low]",),
        "arm[mid] ~ normal(1, 1)": ("arm[mid]",),
        "sd ~ exponential(1)": ("sd(1 | site)",),
        "sd(x|site) ~ normal(0, 2) T[0, ]": ("sd(x | site)",),
    }


def test_a_column_with_its_own_prior_is_only_centred_and_is_not_projected_out():
    data = table()
    columns = only("y ~ x * w", prior="x ~ normal(0, 1)").data["Z"]
    left = data.x * data.w - np.polyval(np.polyfit(data.w, data.x * data.w, 1), data.w)
    np.testing.assert_allclose(columns[:, 0], data.x - data.x.mean())
    np.testing.assert_allclose(columns[:, 2], left / left.std(ddof=0))


def test_a_prior_of_ones_own_is_not_centred_on_the_data():
    model = only("y ~ x", prior=["Intercept ~ normal(0, 1)", "sigma ~ exponential(1)"], hypothesis="Intercept > 0")
    assert not model.findings
    assert model.hypotheses[0].refusal is None


@pytest.mark.slow
def test_evidence_under_own_priors_and_other_widths_is_exact():
    data = table(12).assign(y=lambda data: 100 * data.y)
    x, same = data.x - data.x.mean(), np.equal.outer(*[data.site.to_numpy()] * 2)

    def exact(width):
        """All else is normal given the two standard deviations, which are summed on a grid of their quantiles."""
        shares = (np.arange(40) + 0.5) / 40
        fixed = 50**2 + width**2 * np.outer(x, x)
        values = [
            stats.multivariate_normal.logpdf(data.y, 90 + 2 * x, fixed + sigma**2 * np.eye(12) + tau**2 * same)
            for sigma in stats.truncnorm.ppf(shares, -1, 2, 30, 10)
            for tau in stats.uniform.ppf(shares, 0, 25)
        ]
        return special.logsumexp(values) - np.log(len(values))

    priors = ["Intercept ~ normal(90, 50)", "x ~ normal(2, 5)", "sigma ~ normal(30, 10) T[20, 50]"]
    options = {"prior": [*priors, "sd ~ uniform(-5, 25)"], "vary": {"x": [40]}, "effort": "quick", "progress": False}
    (model,) = stancompare.compare("y ~ x + (1 | site)", data, **options).models.values()
    assert model.engine.name == "stanli"
    for found, width in ((model.evidence, 5), (model.varied["x"][0], 40)):
        assert found.log_evidence == pytest.approx(exact(width), abs=4 * found.mcse + 0.005)


@pytest.mark.slow
def test_a_quick_run_says_that_it_did_not_vary_a_prior_of_ones_own():
    result = stancompare.compare(
        ["y ~ w", "y ~ w + x"], table(), prior="x ~ normal(0, 1)", effort="quick", progress=False
    )
    assert "the prior of `x`" in result.sensitivity.left_out[0]
    assert result.inclusion[0].wider.log_bf is None
