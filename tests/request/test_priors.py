"""The default priors of formulas, with no compile: each term's scale, offsets, slopes and a tested intercept."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from formulas import only, prepared, table
from scipy import stats

import stancompare
from stancompare import InputError
from stancompare.audit import prior_draws
from stancompare.formulas import EFFECTS, FAMILIES, NewRows, Quadrature, log_prior_ratio
from stancompare.inputs.data import load_data
from stancompare.output.figures.formulas import _units
from stancompare.request import make_request

SLEEP = pd.DataFrame({"gain": [1.2, 2.4, 1.3, 1.3, 0, 1, 1.8, 0.8, 4.6, 1.4]})
"""The differences in extra sleep between two drugs (Cushny and Peebles 1905; Student 1908)."""


def log_bf(larger, smaller, data, **options):
    """Return the log Bayes factor of two formulas in one run, and its error."""
    models = prepared([larger, smaller], data, **options).values()
    (first, error), (second, other_error) = (Quadrature(model.design).evidence() for model in models)
    return first - second, np.hypot(error, other_error)


def balanced(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": np.repeat(list("pq"), 30), "b": np.resize(list("uvw"), 60)})
    return data.assign(y=rng.normal(size=60) + 1.5 * (data.b == "w") + (data.a == "p") * (data.b == "v"))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("formulas", [("y ~ a * b", "y ~ a + b"), ("y ~ a + b", "y ~ b")])
def test_in_a_balanced_design_one_effect_hardly_moves_another(formulas, seed):
    """With one scale for all terms, the larger effect would cost about 4 in the log for each column."""
    data = balanced(seed)
    before, after = (log_bf(*formulas, data.assign(y=data.y + size * (data.b == "w")))[0] for size in (2, 200))
    assert after == pytest.approx(before, abs=0.3)


def test_a_term_is_orthogonal_to_its_lower_order_terms_alone():
    model = only("y ~ x * arm + w")
    columns, terms = model.data["Z"], np.array(model.design.terms)
    products = np.abs(columns.T @ columns)
    assert products[np.ix_(terms == "x:arm", np.isin(terms, ["x", "arm"]))].max() < 1e-9
    assert products[np.ix_(terms == "w", terms != "w")].min() > 1e-3
    np.testing.assert_allclose(columns[:, terms == "w"].ravel(), stats.zscore(table().w))


def test_the_figure_shows_an_interaction_of_factors_for_one_label():
    data = table().assign(side=["a", "b", "b", "b"] * 10)
    models = {"one": SimpleNamespace(design=only("y ~ arm * side + x", data).design)}
    units = _units(SimpleNamespace(models=models))
    assert units.pop("x") == 2 and set(units.values()) == {1}


def test_jzs_keeps_one_scale_for_all_terms():
    data = only("y ~ x * arm + w", prior="jzs").data
    assert data["width"].tolist() == [6]
    np.testing.assert_allclose(data["Z"].T @ data["Z"], 40 * np.eye(6), atol=1e-9)


def test_the_program_draws_each_term_s_effects_from_a_cauchy_prior_of_its_own():
    analysis = only("sick ~ x + arm + w", family="bernoulli").audit().analysis
    draws = prior_draws(analysis.prior, analysis.env, analysis.traced.parameters, 4000, np.random.default_rng(0))
    sizes = np.abs(draws[:, 1:]) / (2**0.5 / 4 * np.pi / 3**0.5)
    assert stats.kstest(sizes, stats.halfcauchy.cdf).pvalue.min() > 1e-3
    linked = stats.spearmanr(sizes).statistic > 0.1
    assert linked.astype(int).tolist() == [[1, 0, 0, 0], [0, 1, 1, 0], [0, 1, 1, 0], [0, 0, 0, 1]]


def test_a_wider_prior_widens_every_term_and_a_tested_intercept():
    design, rng = prepared(["y ~ 0", "y ~ x + arm"])["y ~ x + arm"].design, np.random.default_rng(0)
    a, gamma = rng.normal(size=1), rng.normal(size=3)

    def log_prior(width):
        pair = stats.multivariate_t.logpdf(gamma[1:], shape=width**2 * np.eye(2), df=1)
        return stats.cauchy.logpdf(a[0], 0, 2 * width) + stats.cauchy.logpdf(gamma[0], 0, width) + pair

    draws = {"a_std": a[None, None], "gamma_std": gamma[None, None], "sigma_std": np.array([[3.0]])}
    width = 3 * design.constants["effect_scale"]
    assert log_prior_ratio(design, draws, EFFECTS, 2) == pytest.approx(log_prior(2 * width) - log_prior(width))


def test_interactions_that_share_a_missing_term_are_refused():
    data = table().assign(side=["a", "b"] * 20)
    with pytest.raises(InputError, match=r"Add `x` to the formula|full rank"):
        only("y ~ x:arm + x:side", data)
    assert only("y ~ x + x:arm + x:side", data).design.widths == [1, 2, 1]
    assert only("y ~ x:w + x:n", data).design.widths == [1, 1]


@pytest.mark.parametrize("family", ["normal", "lognormal"])
def test_an_offset_moves_the_intercept_s_prior_and_not_sigma_s(family):
    data = table()
    linked = np.log(data.y) if family == "lognormal" else data.y
    plain, moved = (only(formula, family=family).design.constants for formula in ("y ~ 1", "y ~ offset(x)"))
    assert (moved["centre"], moved["scale"]) == (pytest.approx(np.median(linked - data.x)), plain["scale"])


def test_a_true_offset_is_favoured_over_a_free_slope():
    rng = np.random.default_rng(0)
    before = rng.normal(36.5, 0.3, 40)
    data = pd.DataFrame({"before": before, "after": before + rng.normal(0, 0.1, 40)})
    assert log_bf("after ~ offset(before)", "after ~ before", data)[0] > 2


def test_ties_are_looked_for_in_the_outcome_less_its_offset():
    data = table().assign(after=lambda rows: rows.x + rows.y * (rows.index < 15))
    assert only("after ~ offset(x)", data, family="student_t").audit().status != "ok"


def test_a_numeric_slope_is_not_centred_but_a_factor_s_is():
    data = table().assign(side=["a", "b", "b", "b"] * 10)
    loadings = only("y ~ (1 + x + center(w) + side + C(sick) || site)", data).data["loading"][1:]
    np.testing.assert_allclose(loadings[0], data.x / np.sqrt(np.mean(data.x**2)))
    np.testing.assert_allclose(loadings[1:], stats.zscore([data.w, data.side == "b", data.sick], axis=1))


def test_a_tested_intercept_under_jzs_gives_the_one_sample_t_test():
    """R's BayesFactor gives 17.25888 with `ttestBF`."""
    assert np.exp(log_bf("gain ~ 1", "gain ~ 0", SLEEP, prior="jzs")[0]) == pytest.approx(17.25888, rel=1e-4)


@pytest.mark.parametrize("family", ["normal", "student_t", "poisson", "bernoulli"])
def test_beside_y_on_0_no_formula_has_its_intercept_s_prior_from_the_data(family):
    outcome = {"poisson": "k", "bernoulli": "sick"}.get(family, "y")
    formulas = [f"{outcome} ~ {terms}" for terms in ("x + (1 | site)", "1", "0", "0 + (1 | site)")]
    request = make_request(formulas, {"data": table(), "family": family})
    models, _, notes = request.prepare(request.load())
    assert [model.prior_in_words.startswith("a ~ Cauchy(0, 0.707") for model in models] == [True, True, False, False]
    assert {(model.audit().status, model.design.constants["centre"]) for model in models} == {("ok", 0)}
    assert sum("the intercept is tested" in note for note in notes) == 1
    assert len({model.text for model in models}) == 1


@pytest.mark.parametrize(
    ("models", "options", "hypothesis", "advice"),
    [
        (["y ~ x"], {}, "Intercept / sigma = 0", "Add the formula `y ~ 0`"),
        (["y ~ x"], {}, "x > 0 and Intercept + x > 1", "Add the formula `y ~ 0`"),
        (["y ~ x"], {"prior": "jzs"}, "Intercept > 0", "is flat. Add the formula `y ~ 0`"),
        (["k ~ offset(log(n))"], {"family": "poisson"}, "Intercept < 0", "`k ~ 0 + offset(log(n))`"),
        (["y ~ x"], {}, "sigma < 1", "your own with --prior"),
        (["normal"], {"column": "y"}, "mu > 0", "`y ~ 0` and `y ~ 1`"),
        (["y ~ x"], {}, "x / sigma = 0", None),
        (["y ~ 1", "y ~ 0"], {}, "Intercept > 0", None),
        (["sick ~ x"], {"family": "bernoulli"}, "Intercept > 0", None),
        (["student_t"], {"column": "y"}, "nu < 5", None),
    ],
)
def test_a_hypothesis_is_not_weighed_against_a_prior_centred_on_the_data(models, options, hypothesis, advice):
    (asked,) = next(iter(prepared(models, hypothesis=hypothesis, **options).values())).hypotheses
    assert advice in asked.refusal if advice else asked.refusal is None


def test_a_written_program_names_its_coefficients_and_runs_no_name(tmp_path):
    names = {"x": "a; target += 9; //\n*/ #include z", "w": "a target 9 include z", "n": "体重"}
    data = table()[["y", "x", "w", "n", "arm", "site"]].rename(columns=names)
    stancompare.write_formula("y ~ . - site + (1 | site)", tmp_path, data)
    code = re.sub("//.*", "", (tmp_path / "model.stan").read_text("utf-8"))
    declared = re.findall(r"real (\w+) = ", code.split("generated quantities")[1])
    assert {"b_Intercept", "b_arm_low", "b_a_target_9_include_z", "sd_1_site"} <= set(declared)
    assert len(set(declared)) == 8 and "+= 9" not in code and code.isascii()
    checked = stancompare.check(tmp_path / "model.stan", tmp_path / "data.json", progress=False)
    assert checked.models["model"].evidence.status == "ok"


def test_a_further_family_needs_only_a_record(monkeypatch):
    def simulate(eta, given, rng):
        return rng.exponential(np.exp(eta)), np.exp(eta), np.exp(2 * eta)

    stan = {"outcome": "vector<lower=0>[N] y;", "likelihood": "y ~ exponential(exp(-eta));"}
    record = replace(FAMILIES["poisson"], name="waits", check=FAMILIES["lognormal"].check, simulate=simulate, **stan)
    monkeypatch.setitem(FAMILIES, "waits", record)
    model = only("y ~ x + (1 | site)", family="waits")
    assert (model.audit().status, model.audit().correction) == ("ok", 0)
    np.testing.assert_array_equal(model.data["y"], table().y)
    draws = {"coefficients": np.array([[1.0, 0]]), "z": np.ones((1, 5)), "tau": np.ones((1, 1))}
    new = NewRows.of(model.design, load_data(table()).table, draws, rng := np.random.default_rng(0))
    np.testing.assert_allclose(new.simulate(np.arange(3), rng)[1], np.exp(2))
