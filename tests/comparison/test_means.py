"""Marginal means, and hypotheses about them, against exact values."""

import numpy as np
import pandas as pd
import pytest
from formulas import only, prepared, table
from scipy import special, stats

import stancompare
from stancompare import InputError, Withheld
from stancompare.formulas import cells_of, factors_of
from stancompare.formulas.design import new_rows_data
from stancompare.formulas.means import cell_rows
from stancompare.inputs.data import load_data
from stancompare.output.report import document

SCALE = 2**0.5 / 4
RISES = "mean(arm[low]) < mean(arm[mid])"
CONTRAST = "(mean(arm[mid]) - (mean(arm[low]) + mean(arm[high])) / 2) / sigma = 0"


@pytest.mark.parametrize(
    "formula", ["y ~ arm * factor(site > 2) + log(w)", "y ~ x:arm + poly(w, 2)", "y ~ arm * x * w", "y ~ arm + arm:x"]
)
def test_a_cell_is_the_mean_design_row_with_its_labels_set(formula):
    design, data = only(formula).design, table()
    cells = cells_of(factors_of([design]))
    for cell, row in zip(cells, cell_rows(design, cells), strict=True):
        changed = data.assign(arm=cell["arm"], site=5 if cell.get("factor(site > 2)") == "TRUE" else 1)
        np.testing.assert_allclose(row, new_rows_data(design, load_data(changed).table)["X"].mean(axis=0), atol=1e-9)


def of_arms(data):
    """Under --prior jzs: the weights of a grid of g, the shrinkage at each, the residual squares and the BF."""
    g = np.exp(np.linspace(-9, 14, 2000))
    rows, kept = len(data), len(data) * g / (1 + len(data) * g)
    total = np.sum((data.y - data.y.mean()) ** 2)
    squares = total - kept * np.sum((data.groupby("arm").y.transform("mean") - data.y.mean()) ** 2)
    mass = stats.invgamma(0.5, scale=SCALE**2 / 2).pdf(g) * g * np.log(g[1] / g[0])
    mass *= (1 - kept) * (squares / total) ** (-(rows - 1) / 2)
    return mass / mass.sum(), kept, squares, mass.sum()


@pytest.fixture(scope="module")
def arms():
    asked = {"hypothesis": [RISES, CONTRAST], "prior": "jzs", "effort": "quick", "progress": False}
    return stancompare.compare(["y ~ 1", "y ~ arm"], table(30), **asked)


@pytest.mark.slow
def test_means_and_differences_are_averaged_over_the_formulas(arms, tmp_path):
    data = table(30)
    mass, kept, _, factor = of_arms(data)
    exact = data.y.mean() + factor / (1 + factor) * (mass @ kept) * (data.groupby("arm").y.mean() - data.y.mean())
    means, differences = arms.table("means"), arms.table("differences")
    for label, value in exact.items():
        assert means.loc[f"arm[{label}]", "mean"] == pytest.approx(value, abs=0.07 * means.sd.max())
    found = differences.loc["arm[mid] - arm[low]"]
    assert found["mean"] == pytest.approx(exact["mid"] - exact["low"], abs=0.07 * found.sd)
    assert "arm[mid] - arm[low]" in str(arms) and "## Marginal means" in document(arms, tmp_path)
    arms.save(tmp_path / "saved")
    assert stancompare.load(tmp_path / "saved").means == arms.means


@pytest.mark.slow
def test_a_contrast_of_means_has_its_exact_bayes_factor(arms):
    data = table(30)
    (mass, kept, squares, _), observed = of_arms(data), data.groupby("arm").y.mean()
    rises, contrast = arms.hypotheses
    # Given g, a contrast of the three means of ten rows is Student's t, and given sigma too it is normal.
    spread = np.sqrt(squares / 29 * kept * 2 / 10)
    chance = mass @ stats.t(29).cdf(kept * (observed["mid"] - observed["low"]) / spread)
    assert rises.log_bf_complement == pytest.approx(special.logit(chance), abs=4 * rises.mcse_complement)
    size, variance = kept * (observed["mid"] - (observed["low"] + observed["high"]) / 2), kept * 1.5 / 10
    density = mass @ ((1 + size**2 / variance / squares) ** (-29 / 2) / np.sqrt(2 * np.pi * variance))
    exact = np.log(density / stats.cauchy(0, SCALE * np.sqrt(30 * 1.5 / 10)).pdf(0))
    assert contrast.log_bf == pytest.approx(exact, abs=4 * contrast.mcse) and contrast.mcse < 0.02


@pytest.mark.slow
def test_a_mean_beyond_a_link_is_for_one_trial():
    data = pd.DataFrame({"arm": ["a", "b"] * 2, "k": [3, 9, 4, 6], "n": [12, 12, 10, 10]})
    asked = {"family": "binomial", "hypothesis": "mean(arm[a]) < mean(arm[b])", "effort": "quick", "progress": False}
    result = stancompare.compare("k | trials(n) ~ arm", data, **asked)
    a, effect = np.linspace(-4, 4, 400)[:, None], np.linspace(-4, 4, 800)
    low, high = special.expit(a - effect), special.expit(a + effect)
    mass = stats.logistic.pdf(a) * stats.cauchy(0, SCALE * np.pi / 3**0.5).pdf(effect)
    mass = mass * stats.binom.pmf(7, 22, low) * stats.binom.pmf(15, 22, high)
    mass /= mass.sum()
    np.testing.assert_allclose(result.table("means")["mean"], [np.sum(mass * low), np.sum(mass * high)], atol=0.007)
    (test,) = result.hypotheses
    exact = special.logit(mass[:, effect > 0].sum())
    assert test.log_bf_complement == pytest.approx(exact, abs=4 * test.mcse_complement)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["ordinal", "zero_inflated_poisson", "lognormal"])
def test_on_many_rows_each_family_s_means_are_near_the_observed(family):
    rng, is_b = np.random.default_rng(0), np.arange(400) % 4 == 0
    counts = rng.poisson(2 + 2 * is_b) * (rng.random(400) < 0.7)
    outcomes = {"ordinal": 10 * rng.binomial(3, 0.3 + 0.3 * is_b), "lognormal": rng.lognormal(is_b, 0.7)}
    data = pd.DataFrame({"arm": np.where(is_b, "b", "a"), "y": outcomes.get(family, counts)})
    means = stancompare.compare("y ~ arm", data, family=family, effort="quick", progress=False).table("means")
    assert np.all(np.abs(means["mean"].to_numpy() - data.groupby("arm").y.mean().to_numpy()) < 1.5 * means.sd)


@pytest.mark.slow
def test_a_formula_with_no_parameters_counts_in_the_means():
    result = stancompare.compare(
        ["sick ~ 0", "sick ~ arm"], table(), family="bernoulli", effort="quick", progress=False
    )
    coefficients = result.models["sick ~ arm"].posterior["posterior"]["coefficients"]
    share = result.probabilities["sick ~ 0"]
    expected = share / 2 + (1 - share) * special.expit(coefficients.sel(coefficients_dim_0="Intercept")).mean()
    assert share > 0.1 and result.table("means").loc["arm[high]", "mean"] == pytest.approx(float(expected), abs=0.01)


@pytest.mark.slow
def test_a_column_that_is_also_a_number_has_no_means():
    result = stancompare.compare(["y ~ site", "y ~ factor(site)"], table(), effort="quick", progress=False)
    with pytest.raises(Withheld, match="`site` is read as a factor, and also in another way"):
        result.table("means")


@pytest.mark.parametrize(
    ("formula", "family", "statement", "reason"),
    [
        ("y ~ arm", "normal", "mean(arm[low]) > 1", "centred on these data"),
        ("y ~ arm", "normal", "mean(arm[low]) / mean(arm[mid]) > 1.1", "centred on these data"),
        ("y ~ arm", "normal", "mean(arm[low]) - mean(arm[mid]) > 1", None),
        ("sick ~ arm", "bernoulli", "eta(arm[low]) > 0", None),
        ("k ~ arm", "poisson", "eta(arm[low]) > 0", "centred on these data"),
        ("k ~ arm", "poisson", "mean(arm[low]) - mean(arm[mid]) > 1", "log or logit link"),
        ("k ~ arm", "poisson", "(mean(arm[low])) - (mean(arm[mid])) > 1", "log or logit link"),
        ("k ~ arm", "poisson", "mean(arm[low]) = mean(arm[mid])", "log or logit link"),
        ("k ~ arm + factor(sick)", "poisson", RISES, None),
        ("k ~ arm * factor(sick)", "poisson", RISES, "log or logit link"),
        ("k ~ arm * factor(sick)", "poisson", "mean(arm[low], sick[0]) < mean(arm[mid], factor(sick)[1])", None),
    ],
)
def test_what_a_hypothesis_may_ask_of_means(formula, family, statement, reason):
    (asked,) = only(formula, family=family, hypothesis=statement).hypotheses
    assert reason in asked.refusal if reason else asked.refusal is None


def test_an_interaction_contrast_is_weighed_only_where_it_can_differ_from_zero():
    statement = "mean(arm[low], sick[1]) - mean(arm[low], sick[0]) > mean(arm[mid], sick[1]) - mean(arm[mid], sick[0])"
    models = prepared("y ~ arm * factor(sick)", subsets=True, hypothesis=statement)
    assert [name for name, model in models.items() if model.hypotheses] == ["y ~ arm + factor(sick) + arm:factor(sick)"]


@pytest.mark.parametrize("name", ["mean(arm[none])", "mean(x)", "mean(arm[low], arm[mid])", "mean(arm[low], x)"])
def test_a_mean_of_no_cell_is_refused(name):
    with pytest.raises(InputError, match="a mean"):
        only("y ~ arm + x", hypothesis=f"{name} > mean(arm[high])")
