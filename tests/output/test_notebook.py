"""What a notebook shows, and how briefly the output speaks."""

import arviz_stats
import nbclient
import nbformat
import numpy as np
import pytest
from formulas import table

import stancompare
from stancompare.output import groups
from stancompare.output.report import document
from stancompare.rounding import interval, ratio

SMALLER, LARGER = "y ~ arm + log(w) + factor(site)", "y ~ x + arm + log(w) + factor(site)"


@pytest.mark.slow
def test_one_call_leaves_one_output(tmp_path):
    table().to_csv(tmp_path / "d.csv", index=False)
    code = "import stancompare\nstancompare.compare(['y ~ 1', 'y ~ x'], 'd.csv', effort='quick')"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    progress, result = notebook.cells[0].outputs
    assert progress.data == {"text/plain": ""} and "Bayes factor" in result.data["text/html"]


@pytest.fixture(scope="module")
def long():
    return stancompare.compare([SMALLER, LARGER], table(), hypothesis="x > 0", effort="quick", progress=False)


@pytest.mark.slow
def test_the_verdict_names_what_differs_between_long_formulas(long):
    verdict = " ".join([*long.verdict, long.sensitivity.summary])
    assert "the formula with `x`" in verdict and "the formula without `x`" in verdict and "log(w)" not in verdict


@pytest.mark.slow
def test_among_more_formulas_the_verdict_says_once_what_the_best_two_share():
    data = table().assign(y=lambda rows: rows.y + 3 * np.log(rows.w))
    result = stancompare.compare(["y ~ 1", SMALLER, LARGER], data, effort="quick", progress=False)
    (best,) = (text for text in result.verdict if text.startswith("The two best formulas share"))
    assert best.count("log(w)") == 1 and "the formula with `x`" in best


@pytest.mark.slow
def test_a_record_shows_its_bayes_factor_in_a_line(long):
    factor, (test,) = long.bayes_factor(LARGER, SMALLER), long.hypotheses
    assert f": {ratio(factor.log_bf, factor.mcse)} (log " in repr(factor) == str(factor)
    assert f"its negation, in `{LARGER}`: {ratio(*test.quoted())} " in repr(test)
    assert max(len(repr(each)) for each in (*long.inclusion, *long.models.values())) < 120


@pytest.mark.slow
def test_arviz_names_the_coefficients(long, tmp_path):
    long.save(tmp_path)
    model = stancompare.load(tmp_path).models[LARGER]
    summary = arviz_stats.summary(model.posterior, var_names="coefficients", kind="stats", round_to="none")
    assert summary.loc["coefficients[arm[mid]]", "mean"] == pytest.approx(model.coefficients["arm[mid]"].mean)


@pytest.mark.slow
def test_the_answers_come_before_the_appendices(long, tmp_path):
    answers, appendices = document(long, tmp_path).split("\n# Appendices\n")
    assert "## Marginal means" in answers and "The models and their priors" in appendices


def test_an_interval_s_last_digit_is_larger_than_its_error():
    assert interval(17.853, 20.021, 0.55) == "17.9 to 20.0" and interval(-0.01234, 0.0456, 0.015) == "-0.012 to 0.046"


@pytest.mark.slow
def test_groups_are_set_against_the_reference_with_signs():
    data = table(60).assign(half=["a", "b"] * 30)
    data["y"] += data.x * (data.half == "a")
    data["y"] -= (data.half == "b") * data.x * data[data.half == "b"].y.cov(data.x) / data[data.half == "b"].x.var()
    result = stancompare.compare(["y ~ x", "y ~ 1"], data, by="half", reference="y ~ 1", effort="quick", progress=False)
    shown = groups.overview(result).frame()
    assert list(shown.index) == [("a", "y ~ x"), ("b", "y ~ x")] and shown.log_bf.iloc[0] > 0 > shown.log_bf.iloc[1]
    assert list(shown.log_bf) == list(result.table()["log_bf_y ~ x_vs_y ~ 1"])
