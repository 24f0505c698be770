"""What is said over many formulas, from records that need no fit."""

import re

import numpy as np
import pandas as pd
import pytest
from formulas import table
from output import variants
from scipy.special import logsumexp

from stancompare import Result, load
from stancompare.formulas import Quadrature, coefficient_values
from stancompare.output import report
from stancompare.output.brief import short_verdict
from stancompare.output.tables.formulas import fullest_priors
from stancompare.output.tables.formulas import models as models_table
from stancompare.records import Evidence, HypothesisTest
from stancompare.request import make_request
from stancompare.run.schedule import comparison_of, run_record
from stancompare.run.screening import _by_quadrature


def compared(formulas, data=None, change=lambda records: records, **options):
    request = make_request(formulas, {"data": table() if data is None else data, **options})
    models, tools, notes = request.prepare(request.load())
    records = change(_by_quadrature(models, 1))
    return Result(**dict(comparison_of(models, records, request, run_record(request, request.load(), tools), notes)))


def log_evidences(result):
    return {name: model.evidence.log_evidence for name, model in result.models.items()}


@pytest.fixture(scope="module")
def many():
    return compared("y ~ x * arm + w + n + k", subsets=True, reference="y~1")


def test_a_tested_intercept_and_a_term_are_each_weighed_without_the_other():
    result = compared(["y ~ 0", "y ~ 1", "y ~ x"])
    zero, constant, sloped = log_evidences(result).values()
    expected = {"Intercept": constant - zero, "x": sloped - constant}
    assert {row.term: row.log_bf for row in result.inclusion} == pytest.approx(expected)


def test_an_inclusion_bayes_factor_divides_by_the_prior_odds():
    result = compared("y ~ x * w", subsets=True)
    null, x, w, both, full = np.exp(list(log_evidences(result).values()))
    rows = {row.term: row for row in result.inclusion}
    assert rows["x"].log_bf == pytest.approx(np.log((x + both + full) / (null + w) / 1.5))
    assert rows["x:w"].probability == pytest.approx(full / (null + x + w + both + full))
    assert rows["x:w"].matched.log_bf == pytest.approx(np.log(full / both))
    assert rows["x:w"].prior_probability == pytest.approx(0.2)


def test_the_scale_of_the_prior_is_varied_in_all_the_models():
    fitted, wider = (compared("y ~ x + w", subsets=True, effect_scale=scale).inclusion for scale in (0.3, 0.6))
    assert {row.term: row.wider.log_bf for row in fitted} == pytest.approx(
        {row.term: row.log_bf for row in wider}, abs=4 * max(row.mcse + row.wider.mcse for row in fitted)
    )


def test_log_y_is_the_lognormal_family_and_is_compared_with_y():
    transformed = compared(["y ~ x", "log(y) ~ x"]).bayes_factor("log(y) ~ x", "y ~ x")
    families = compared("y ~ x", family="normal,lognormal")
    assert families.bayes_factor("y ~ x [lognormal]", "y ~ x [normal]").log_bf == pytest.approx(transformed.log_bf)
    assert {row.term: row.log_bf for row in families.inclusion}["lognormal"] == pytest.approx(transformed.log_bf)


def test_coefficients_on_different_scales_are_not_averaged():
    result = compared("y ~ x", family="normal,lognormal")
    best = result.models[result.decision.by_probability]
    assert result.coefficients["x"].averaged == best.coefficients["x"]
    assert result.coefficients_of == {"normal": "y", "lognormal": "log(y)"}[best.family]


def test_one_withheld_formula_withholds_the_evidence_for_terms():
    def withhold(records):
        return records | {"y ~ w": variants.withheld(records["y ~ w"], "unreliable")}

    result = compared("y ~ x + w", subsets=True, change=withhold)
    assert not result.inclusion and any("each term is withheld" in note for note in result.notes)


def test_an_averaged_coefficient_is_that_of_the_mixture(many):
    rng, pooled = np.random.default_rng(0), []
    for name, count in zip(many.probabilities, rng.multinomial(10**5, list(many.probabilities.values())), strict=True):
        design = many.models[name].design
        if "n" in design.names and count:
            pooled += [
                coefficient_values(design, Quadrature(design).draws(count, rng))[0, :, 1 + design.names.index("n")]
            ]
    included = np.concatenate(pooled)
    coefficient, averaged = many.coefficients["n"], np.append(included, np.zeros(10**5 - len(included)))
    assert coefficient.probability == pytest.approx({row.term: row.probability for row in many.inclusion}["n"])
    for summary, draws in ((coefficient.included, included), (coefficient.averaged, averaged)):
        exact = [draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.975])]
        assert list(dict(summary).values()) == pytest.approx(exact, abs=0.15 * included.std())


def test_the_reference_is_every_model_s_denominator(many):
    values = log_evidences(many)
    against = {factor.numerator: factor.log_bf for factor in many.bayes_factors if factor.denominator == "y ~ 1"}
    assert against == pytest.approx({name: values[name] - values["y ~ 1"] for name in values if name != "y ~ 1"})
    assert len(many.bayes_factors) < 2 * len(values)
    assert many.table("comparison").loc["y ~ w", "log_bf"] == pytest.approx(values["y ~ w"] - values["y ~ 1"])
    assert many.bayes_factor("y ~ w", "y ~ n").log_bf == pytest.approx(values["y ~ w"] - values["y ~ n"])


def test_many_models_take_about_a_screen_and_little_disk(tmp_path):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 9))).add_prefix("x")
    result = compared("x0 ~ .", data.assign(x0=data.x0 + data.x1), subsets=True)
    assert len(str(result).splitlines()) < 56 < 256 < len(result.details().splitlines())
    assert str(result).count("[made-from-data]") == 1
    assert "very strongly favour including `x1`" in result.verdict[0]
    assert logsumexp(np.log(list(result.probabilities.values()))) == pytest.approx(0)
    result.save(tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 4e6
    assert load(tmp_path) == result


def test_the_terminal_keeps_the_verdict_of_a_cross_validation_that_was_asked_for(many):
    run = many.run.model_copy(update={"settings": many.run.settings.model_copy(update={"folds": 5})})
    assert short_verdict(many.model_copy(update={"run": run})) == many.verdict
    (dropped,) = set(many.verdict) - set(short_verdict(many))
    assert "against the next best" in dropped or "cannot tell" in dropped


def with_test(statement):
    def change(records):
        name = list(records)[-1]
        test = HypothesisTest(model=name, hypothesis=statement, is_point="=" in statement, log_bf=1, mcse=0.01)
        return records | {name: records[name].model_copy(update={"hypotheses": [test]})}

    return change


def test_the_terminal_keeps_the_answer_on_the_terms_beside_a_hypothesis():
    result = compared("y ~ x + w", change=with_test("x > 0"), subsets=True, hypothesis="x > 0")
    on_hypothesis, on_terms = short_verdict(result)
    assert "`x > 0`" in on_hypothesis and "inclusion Bayes factor" in on_terms


def test_a_name_does_not_decide_what_the_terminal_shows():
    result = compared("y ~ findings + w", table().rename(columns={"x": "findings"}), subsets=True)
    assert len(short_verdict(result)) == 1


@pytest.mark.parametrize(
    ("column", "statement", "is_warned"),
    [
        ("sigma_x", "sigma_x = 0", True),
        ("sigma", "sigma = 0", True),
        ("x", "x = 0 and sigma > 1", True),
        ("x", "x / sigma = 0", False),
        ("x", "sigma = 1", False),
        ("x", "x > 0", False),
    ],
)
def test_an_equality_in_the_outcomes_units_is_warned_of(column, statement, is_warned):
    data = table().rename(columns={"x": column})
    result = compared(f"y ~ {column}", data, with_test(statement), hypothesis=statement)
    assert ("also tests the prior of `sigma`" in result.verdict[0]) == is_warned


def test_the_report_opens_with_the_question_and_states_the_priors(many, tmp_path):
    text = report.document(many, tmp_path)
    headings = [line[3:] for line in text.splitlines() if line.startswith("## ")]
    assert headings[:5] == ["Question", "Verdict", "Which terms matter", "The width of the prior", "Marginal means"]
    assert "multivariate Cauchy" in text[text.index("## Methods") : text.index("## To repeat it")]
    assert "'y ~ x * arm + w + n + k'" in text and text.count("multi_student_t_cholesky") == 1


def test_the_priors_of_each_outcome_are_stated_once(tmp_path):
    result = compared(["y ~ 1", "log(y) ~ x", "y ~ x"])
    methods = report.document(result, tmp_path).split("## Methods")[1].split("## To repeat it")[0]
    assert methods.count("multivariate Cauchy") == 2 and "for `log(y)` were" in methods
    same = "the same, for the parameters that it has"
    assert [row[1] == same for row in models_table(result).texts()[1:]] == [False, True, False]


def test_of_two_groups_the_verdict_gives_the_difference():
    data = table().assign(side=["a", "b"] * 20, y=lambda rows: rows.y + 5 * (rows.side == "b"))
    size = re.search(r"`side\[b\]` is (\S+) ", compared("y ~ side", data, subsets=True).verdict[-1])
    assert float(size[1]) == pytest.approx(data.y[1::2].mean() - data.y[::2].mean(), abs=0.03)


def test_the_fitted_effect_of_one_predictor_is_its_line_over_the_data():
    result = compared(["y ~ x", "y ~ 1"], table().assign(y=lambda rows: rows.y + rows.x))
    points, line = result.figure("effects").axes[0].lines
    intercept, slope = (coefficient.averaged.mean for coefficient in result.coefficients.values())
    np.testing.assert_allclose(line.get_ydata(), intercept + slope * line.get_xdata(), atol=0.02)
    np.testing.assert_allclose(points.get_ydata(), table().y + table().x, atol=0.02)


def with_evidences(values, **options):
    """Compare formulas as if their fits had given these log marginal likelihoods."""
    request = make_request(list(values), {"data": table(), **options})
    models, tools, notes = request.prepare(request.load())
    audited = models[0].record(models[0].audit())
    records = {
        model.name: model.with_formula(audited).model_copy(
            update={"evidence": Evidence(status="ok", log_evidence=value, mcse=0.01)}
        )
        for model, value in zip(models, values.values(), strict=True)
    }
    return comparison_of(models, records, request, run_record(request, request.load(), tools), notes)


def test_a_slope_s_evidence_does_not_count_for_its_mean():
    result = with_evidences({"y ~ (1 | site)": 0, "y ~ x + (1 | site)": 1, "y ~ x + (1 + x || site)": 50})
    assert {row.term: row.log_bf for row in result.inclusion} == pytest.approx({"x": 1, "(0 + x | site)": 49})


def test_a_term_gains_nothing_by_being_commoner_beside_a_varying_term():
    with_groups = {"y ~ (1 | site)": 50, "y ~ x + (1 | site)": 50, "y ~ x + w + (1 | site)": 50}
    rows = {row.term: row for row in with_evidences({"y ~ 1": 0, "y ~ w": 0, "y ~ x": 0} | with_groups).inclusion}
    assert (rows["x"].log_bf, rows["w"].log_bf) == pytest.approx((0, 0))


@pytest.mark.parametrize("pair", [("y ~ (1 | site)", "y ~ x + (1 + x || site)"), ("y ~ offset(x)", "y ~ x")])
def test_a_term_that_never_differs_alone_gets_no_bayes_factor(pair):
    result = with_evidences(dict(zip(pair, (0, 50), strict=True)))
    assert not result.inclusion and any("no Bayes factor for `x`" in note for note in result.notes)


@pytest.fixture(scope="module")
def far_from_zero():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"age": rng.normal(50, 10, 300), "dose": rng.normal(10, 2, 300)})
    data["arm"] = rng.choice(["a", "b", "c"], 300, p=[0.5, 0.3, 0.2])
    return data.assign(y=0.5 * data.dose + 0.05 * data.age + (data.arm == "b") + rng.normal(size=300))


@pytest.mark.parametrize(
    "formula", ["y ~ age * dose + arm", "y ~ age * arm + dose", "y ~ age + dose + I(dose^2) + arm"]
)
def test_an_averaged_effect_is_the_same_wherever_a_predictor_s_zero_lies(far_from_zero, formula):
    formulas, data = [formula, "y ~ age + dose + arm"], far_from_zero
    equal = {name: 1 / share for name, share in compared(formulas, data).probabilities.items()}
    centred = data.assign(age=data.age - data.age.mean(), dose=data.dose - data.dose.mean())
    result, twin = (compared(formulas, each, model_prior=equal) for each in (data, centred))
    plain = result.models[formulas[1]].coefficients
    for name in ("age", "dose", "arm[b]"):
        averaged, size = result.coefficients[name].averaged, plain[name].sd
        assert averaged.mean == pytest.approx(plain[name].mean, abs=size / 2) and averaged.sd < 1.2 * size
        assert averaged.mean == pytest.approx(twin.coefficients[name].averaged.mean, abs=size / 5)
    held = "dose" if "I(" in formula else "age"
    assert f"`{held}` at its mean of {data[held].mean():.4g}" in " ".join(str(result).split())


def test_an_effect_at_the_means_is_the_fitted_slope_there(far_from_zero):
    data = far_from_zero.assign(y=lambda rows: rows.y + 0.1 * rows.age * (rows.arm == "c") + np.log(rows.dose) * 20)
    result = compared(["full = y ~ age * arm + dose + log(dose)", "y ~ age + arm + dose"], data)
    own = {name: summary.mean for name, summary in result.models["full"].coefficients.items()}
    exact = {
        "age": own["age"] + sum(own[f"age:arm[{label}]"] * np.mean(data.arm == label) for label in "bc"),
        "arm[c]": own["arm[c]"] + own["age:arm[c]"] * data.age.mean(),
        "dose": own["dose"] + own["log(dose)"] / data.dose.mean(),
    }
    assert {name: result.coefficients[name].averaged.mean for name in exact} == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("other", ["y ~ arm + x:arm", "y ~ arm + offset(x)"])
def test_coefficients_that_mean_something_else_are_not_averaged(other):
    result = compared(["y ~ x + arm", other])
    best, rest = result.probabilities
    assert {name: each.averaged for name, each in result.coefficients.items()} == result.models[best].coefficients
    assert f"`{rest}` mean something else" in " ".join(str(result).split())


def test_the_priors_are_grouped_whatever_their_words():
    models = compared(["y ~ 1", "y ~ x"]).models
    reworded = {name: model.model_copy(update={"prior": f"those of {name}"}) for name, model in models.items()}
    assert set(fullest_priors(reworded).values()) == {"those of y ~ x"}
