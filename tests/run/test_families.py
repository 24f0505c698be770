"""Every family's evidence, scores and predictions against exact values. A new one needs an entry in `CASES`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from exact_families import CASES, GROUPS, ROWS
from scipy import stats

import stancompare
from stancompare.formulas import FAMILIES

pytestmark = pytest.mark.slow

GRID = 0.003
"""The error of the exact values, which come from finitely many points."""
CENSORED = [(name, "y | cens(c)") for name, family in FAMILIES.items() if not family.is_discrete and name != "beta"]
"""The tails of the beta family take half a minute, and it is censored by the same code as the others."""


def fitted(family, case, **options):
    formula = f"{case.left} ~ x"
    result = stancompare.compare([formula], case.table, family=family, effort="quick", progress=False, **options)
    return result, result.models[formula]


@pytest.mark.parametrize(("family", "left"), [*((name, None) for name in FAMILIES), *CENSORED])
def test_evidence_scores_and_a_prediction_are_exact(family, left):
    case = replace(CASES[family], left=left or CASES[family].left)
    result, model = fitted(family, case)
    assert model.engine.name == "stanli"
    assert model.evidence.log_evidence == pytest.approx(case.log_evidence(), abs=4 * model.evidence.mcse + GRID)
    for loo, units in ((model.loo, np.arange(ROWS)), (fitted(family, case, leave_out="site")[1].loo, GROUPS)):
        assert loo.status == "ok"
        assert loo.elpd == pytest.approx(case.score(units), abs=4 * loo.mcse + GRID)

    (row,) = result.predict(pd.DataFrame({"x": [1.5], "n": case.table.n[0]})).rows
    for level, quantile in row.quantiles.items():
        low, high = quantile.value + (4 * quantile.mcse + 1e-6) * np.array([-1, 1])
        below, up_to = case.predictive_cdf(1.5, [low, high])
        assert below - GRID <= float(level) <= up_to + GRID
    if FAMILIES[family].largest == 1 or FAMILIES[family].takes_categories:  # whose quantiles say little
        mean = np.sum(1 - case.predictive_cdf(1.5, np.arange(case.table.n[0])))
        assert row.mean.value == pytest.approx(mean, abs=4 * row.mean.mcse + GRID)
    for label, share in row.categories.items():
        exact = np.diff(case.predictive_cdf(1.5, [int(label) - 1, int(label)])).item()
        assert share.value == pytest.approx(exact, abs=4 * share.mcse + GRID)
    assert len(row.categories) == 3 * FAMILIES[family].takes_categories


def test_a_meta_analysis_has_its_closed_form():
    table = CASES["normal"].table.assign(s=np.linspace(0.5, 2, ROWS))
    priors = ["Intercept ~ normal(0, 2)", "x ~ normal(0, 1)"]
    result = stancompare.compare(["y | se(s) ~ x"], table, prior=priors, effort="quick", progress=False)
    (model,), x = result.models.values(), table.x.to_numpy() - table.x.mean()
    covariance = 4 + np.outer(x, x) + np.diag(table.s**2)
    exact = stats.multivariate_normal(cov=covariance).logpdf(table.y)
    assert model.engine.name == "stanli"
    assert model.evidence.log_evidence == pytest.approx(exact, abs=4 * model.evidence.mcse + 1e-6)
    precision = np.linalg.inv(covariance)
    errors, variances = precision @ table.y / np.diag(precision), 1 / np.diag(precision)
    assert model.loo.elpd == pytest.approx(stats.norm.logpdf(errors, 0, variances**0.5).sum(), abs=4 * model.loo.mcse)
    (row,) = result.predict(pd.DataFrame({"x": [table.x.mean()], "s": [3.0]})).rows
    assert row.mean.value == pytest.approx(4 * (precision @ table.y).sum(), abs=4 * row.mean.mcse)
    assert row.noise.value == pytest.approx(9)
    assert result.figure("fit").axes[0].has_data()


def test_a_censored_outcome_is_not_compared_with_an_uncensored_one():
    table, formulas = replace(CASES["normal"], left="y | cens(c)").table, ["y | cens(c) ~ x", "y ~ x"]
    result = stancompare.compare(formulas, table, effort="quick", progress=False)
    with pytest.raises(stancompare.Withheld, match="7 of the 24 values of `y`, censored above"):
        result.bayes_factor(*formulas)


@pytest.mark.parametrize(
    ("family", "formula", "options"),
    [
        ("weibull", "y | cens(c) ~ x; sigma ~ x", {"folds": 3}),
        ("normal", "y | cens(c) ~ x + (1 | site); sigma ~ x", {}),
        ("zero_inflated_poisson", "y ~ x + (1 | site); zi ~ x", {"leave_out": "site"}),
        ("ordinal", "y ~ x", {"leave_out": "future", "history": 18}),
    ],
)
def test_a_family_goes_with_other_terms_and_other_validation(family, formula, options):
    table = replace(CASES[family], left=formula.split(" ~")[0]).table.assign(c=np.resize([0, 0, 1], ROWS))
    result = stancompare.compare([formula], table, family=family, effort="quick", progress=False, **options)
    (model,) = result.models.values()
    assert (model.engine.name, model.evidence.status, model.loo.status) == ("stanli", "ok", "ok")
    assert result.predict(table[["x", "site"]].head(2)).rows[1].quantiles["0.5"]
    assert result.figure("fit").axes[0].has_data()


def test_a_run_names_the_formula_that_mends_unequal_spread():
    rng, group = np.random.default_rng(0), np.resize(["a", "b"], 80)
    table = pd.DataFrame({"g": group, "y": rng.normal(size=80) * np.where(group == "a", 1, 3)})
    (model,) = stancompare.compare(["y ~ g"], table, progress=False).models.values()
    assert ["`y ~ g; sigma ~ g`" in each.message for each in model.findings if each.code == "unequal-spread"] == [True]


def test_counts_with_no_excess_spread_need_no_chains():
    """Their posterior reaches shapes at which Stan's beta-binomial is only rounding."""
    table = pd.DataFrame({"y": [3, 3, 2, 4, 3, 5, 4, 4, 4, 4, 5, 4, 4, 3, 3, 5, 2, 6, 4, 4, 3, 6, 3, 4], "n": 6})
    options = {"family": "beta_binomial", "effort": "quick", "progress": False}
    for seed in (1, 2, 3):
        (model,) = stancompare.compare("y | trials(n) ~ 1", table, seed=seed, **options).models.values()
        assert model.sampling.attempts == 0 and model.evidence.mcse < 0.01
