"""A formula's predictions against those that the audit derives from its Stan program, and against closed forms."""

import numpy as np
import pandas as pd
import pytest
from exact_predictions import CASES
from formulas import only, prepared, table
from scipy import stats

from stancompare import InputError, Result, compare
from stancompare.audit import Overrides
from stancompare.comparison import assemble, fitted_effects
from stancompare.formulas import FAMILIES, Quadrature, summarised
from stancompare.inputs.data import load_data
from stancompare.options import Settings
from stancompare.prediction.forecast import _replicated, analysed
from stancompare.prediction.regression import _SharedNoise, formula_forecast
from stancompare.records import Evidence, Run
from stancompare.request import make_request
from stancompare.run.schedule import sources_of

COUNT = 4000


def formula_for(family):
    if family.takes_categories:
        return "I(1 + (k > 1) + (k > 3)) ~ x + (1 | site)"
    if family.is_discrete and family.largest == 1:
        return "k | trials(n) ~ x + (1 | site)" if family.takes_trials else "sick ~ x"
    if family.is_discrete:
        return "k ~ x + offset(log(n)) + (1 | site)"
    return f"{'plogis(w) ~ x' if family.link.name == 'logit' else 'y ~ x + offset(w)'} + arm + (x || site)"


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_simulated_as_its_program_says(family):
    model, rng, rows = only(formula_for(FAMILIES[family]), family=family), np.random.default_rng(1), np.arange(3)
    analysis, _ = analysed(
        model.program(), {name: np.asarray(value) for name, value in model.data.items()}, Overrides()
    )
    env = analysis.env
    values = {variable: rng.uniform(0.5, 1, env.size(variable)) for variable in analysis.traced.parameters}
    values = {variable: cells * (5 if variable.name == "nu" else 1) for variable, cells in values.items()}
    values = {variable: np.sort(cells) for variable, cells in values.items()}
    env = env.at({variable: np.repeat(cells[:, None], COUNT, axis=1) for variable, cells in values.items()}, COUNT)
    draws = {variable.name: cells.T.reshape(COUNT, *env.shapes[variable]) for variable, cells in env.parameters.items()}
    scale = model.data.get("scale", 1)
    draws |= {name: scale * draws[f"{name}_std"] for name in ("sigma", "tau") if f"{name}_std" in draws}
    draws["shape"] = draws.get("dispersion", np.ones(COUNT)) ** -2

    expected = _replicated(analysis, "y", rows, env, rng)
    made = formula_forecast(model.design, load_data(table()).table, draws, rng, undo_log=False).simulate(rows)
    assert stats.ks_2samp(made.values, expected.values, method="asymp").pvalue.min() > 1e-4
    for drawn, exact in ((made.values, made.mean), ((made.values - made.mean) ** 2, made.variance)):
        is_near = np.abs(drawn.mean(axis=0) - exact[0]) < 6 * drawn.std(axis=0) / np.sqrt(COUNT)
        assert is_near.all() or FAMILIES[family].infinite_variance
    if family != "student_t" and expected.mean is not None:
        np.testing.assert_allclose([made.mean, made.variance], [expected.mean, expected.variance])


def assert_follows(counts, law):
    """Hold each column to its law, by the Dvoretzky-Kiefer-Wolfowitz bound at a chance of 1e-6."""
    for at in range(int(counts.max()) + 1):
        assert np.abs((counts <= at).mean(axis=0) - law.cdf(at)).max() < np.sqrt(np.log(2e6) / 2 / len(counts))


def test_counts_that_share_their_noise_each_have_their_own_law():
    noise, rates, trials = _SharedNoise(np.random.default_rng(0)), np.array([0, 0.1, 3, 40]), np.array([0, 1, 7, 50])
    last = np.resize([1, 1, 300], 60_000)  # which makes a third of the draws too large to count
    counts = noise.poisson(np.column_stack([np.tile(rates, (60_000, 1)), last]))
    assert_follows(counts[:, :-1], stats.poisson(rates))
    assert_follows(counts[last == 300, -1:], stats.poisson(300))
    for each in (trials, 8 * trials):
        chances = np.array([0.5, 0.2, 0.6, 0.97])
        assert_follows(noise.binomial(each, np.tile(chances, (60_000, 1))), stats.binom(each, chances))


def test_a_new_group_has_the_spread_of_the_groups():
    design = only("y ~ (1 | site)").design
    draws = {"a_std": np.zeros(COUNT), "sigma": np.ones(COUNT), "tau": np.full((COUNT, 1), 2.0)}
    rows = load_data(pd.DataFrame({"site": [2, 9, 9]})).table
    made = formula_forecast(design, rows, draws | {"z": np.ones((COUNT, 5))}, np.random.default_rng(1), undo_log=False)
    known, new, same = (made.simulate(np.arange(3)).mean - design.constants["centre"]).T
    assert np.allclose(known, 2) and np.array_equal(new, same) and made.new_groups == {"site": ["9"]}
    assert stats.kstest(new, stats.norm(0, 2).cdf).pvalue > 1e-4


def by_quadrature(formulas, data, **options):
    models, records = prepared(formulas, data, **options), {}
    for name, model in models.items():
        value, error = Quadrature(model.design).evidence()
        evidence = Evidence(status="ok", log_evidence=value, mcse=error)
        coefficients, _ = summarised(model.design, Quadrature(model.design).draws(100, np.random.default_rng(0)))
        fields = {"evidence": evidence, "coefficients": coefficients}
        records[name] = model.record(model.audit()).model_copy(update=fields)
    run = Run(data="the data", checksum="", settings=Settings(), versions={})
    sources = sources_of(list(models.values()), make_request(formulas, {}))
    return Result(**dict(assemble(records, run, [], "equal", (), sources)))


def test_a_vague_prior_gives_the_least_squares_prediction():
    data = table(400)
    data["y"] += 10 * data.x
    (row,) = by_quadrature("y ~ x", data, prior="jzs").predict({"x": [30]}).rows
    line = stats.linregress(data.x, data.y)
    variance = np.sum((data.y - line.intercept - line.slope * data.x) ** 2) / 398
    leverage = 1 / 400 + (30 - data.x.mean()) ** 2 / (399 * data.x.var())
    law = stats.t(398, line.intercept + 30 * line.slope, np.sqrt(variance * (1 + leverage)))
    for level, quantile in row.quantiles.items():
        assert quantile.value == pytest.approx(law.ppf(float(level)), abs=4 * quantile.mcse + 0.005)


def test_a_model_of_the_logarithm_is_averaged_on_the_scale_of_the_outcome():
    result = by_quadrature(["plain = y ~ x", "logged = log(y) ~ x"], table(12))
    average, logged = (result.predict({"x": [5]}, model=model) for model in (None, "logged"))
    plain = result.predict({"x": [5]}, model="plain")
    medians = np.exp(logged.table()["median"].item()), plain.table()["median"].item()
    assert len(average.weights) == 2 and (average.outcome, logged.outcome) == ("y", "log(y)")
    assert min(medians) - 0.01 < average.table()["median"].item() < max(medians) + 0.01


def test_an_unknown_label_of_a_predictor_is_refused():
    with pytest.raises(InputError, match="`arm` has `top`"):
        by_quadrature("y ~ arm", table()).predict({"arm": ["top"]})


def test_a_missing_value_in_a_new_row_is_refused_with_no_word_of_a_flag_that_predict_lacks():
    with pytest.raises(InputError, match=r"`x` is missing in .* leave those rows out\.$"):
        by_quadrature("y ~ x", table()).predict({"x": [1, None]})


@pytest.mark.slow
def test_an_average_of_fitted_models_is_exact():
    formulas, data, options, new_rows, exact = CASES["average"]
    row = compare(formulas, data, effort="quick", progress=False, **options).predict(new_rows).table().iloc[0]
    for name, value in exact().items():
        assert abs(row[name] - value) < 4 * row[f"{name}_mcse"] < 0.3 * value, name


def test_many_rows_are_predicted_in_order_and_few_are_shown(monkeypatch):
    monkeypatch.setattr("stancompare.prediction.average.ROWS_IN_MEMORY", 10)
    predicted = by_quadrature("y ~ x", table()).predict({"unused": np.ones(25), "x": np.arange(25)})
    assert [row.cells for row in predicted.rows] == [{"x": str(x)} for x in range(25)]
    assert np.allclose(np.diff(predicted.table()["mean"], 2), 0) and "Of 25 rows, 20 are shown" in str(predicted)


def test_rows_may_share_a_label_or_be_given_as_single_values():
    result = by_quadrature("y ~ x + arm", table())
    twice = result.predict(pd.DataFrame({"x": [1, 2], "arm": "low"}, index=["a", "a"])).table()
    assert len(twice) == 2 and result.predict({"x": 2, "arm": "low"}).rows[0].mean.value == pytest.approx(
        twice["mean"].iloc[1]
    )


def test_the_outcome_is_predicted_even_if_only_a_model_of_its_logarithm_is_probable():
    data = table(200).assign(y=lambda rows: np.exp(rows.x) * rows.y)
    predicted = by_quadrature(["y ~ x", "log(y) ~ x"], data).predict({"x": [5]})
    (row,) = predicted.table().to_dict("records")
    assert list(predicted.weights) == ["log(y) ~ x"] and "One new observation of y" in str(predicted)
    assert row["outcome"] == "y" and row["25%"] < np.exp(5) < row["75%"]


def test_new_rows_are_read_as_the_fitted_ones_were_and_the_notes_say_how(tmp_path):
    data = table().assign(x=lambda rows: [f"{1000 * x:,.0f}".replace(",", ".") for x in rows.w])
    data.to_csv(tmp_path / "fit.csv", sep=";", decimal=",", index=False)
    (tmp_path / "new.csv").write_text("x\n1.500\n")
    result = by_quadrature("y ~ x", tmp_path / "fit.csv")
    predicted = result.predict(tmp_path / "new.csv")
    assert predicted.rows[0].mean == result.predict({"x": [1500]}).rows[0].mean
    assert predicted.notes == ["In `x`, `1.500` is read as 1500."]


@pytest.mark.parametrize("terms", ["log(end - start)", "C(version)", "C(code)", "I(x > 5)"])
def test_an_effect_is_drawn_wherever_its_term_has_a_value(terms):
    data = table().assign(start=lambda rows: 10 * rows.x, end=lambda rows: 10 * rows.x + rows.w)
    data = data.assign(version=["3.1", "3.10", "3.2", "3.20"] * 10, code=2**60 + np.arange(40) % 4)
    result = by_quadrature(["y ~ 1", f"y ~ {terms}"], data)
    assert result.figure("effects").axes
    for effect in fitted_effects(result):
        assert np.isfinite(effect.bands[None]).all(axis=0).sum() >= 4
        assert effect.is_curve == (not terms.startswith("C"))
