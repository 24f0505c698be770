import math

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib.colors import to_hex
from output import variants

from stancompare import InputError, Withheld
from stancompare.output.catalogue import TABLES
from stancompare.output.figures import FIGURES

WORDS = {"status", "checks", "favoured"}
ABSENT = {"vary", "hypotheses", "inclusion", "coefficients", "effects", "fit", "varying"}
ABSENT |= {"hypothesis_sensitivity", "hypothesis_vary", "means", "differences", "widths", "sequential"}
"""These need --vary, --hypothesis, --sequential or formulas."""


@pytest.mark.parametrize("name", [name for name in TABLES if name not in ABSENT])
def test_a_table_holds_numbers(nb10_result, name):
    table = nb10_result.table(name)
    assert len(table) and table.index.is_unique
    assert set(table.columns) - set(table.select_dtypes("number").columns) <= WORDS


def test_tables_are_unrounded(nb10_result):
    factor, normal = nb10_result.bayes_factor("normal", "student_t"), nb10_result.models["normal"]
    assert list(nb10_result.table("comparison").loc["normal", ["log_bf", "mcse"]]) == [factor.log_bf, factor.mcse]
    assert nb10_result.table("loo").loc["normal", "elpd"] == normal.loo.elpd
    total = nb10_result.table("laplace_terms").loc["normal", "laplace_mle"]
    assert total == pytest.approx(nb10_result.table("evidence").loc["normal", "laplace_mle"], abs=1e-6)
    assert nb10_result.table("variance").loc["noise", "variance"] == math.inf


@pytest.mark.parametrize("name", [name for name in FIGURES if name not in ABSENT])
def test_a_figure_labels_its_axes(nb10_result, name):
    figure = nb10_result.figure(name)
    assert figure.axes
    for axes in figure.axes:
        assert axes.has_data() and axes.get_xlabel() and (axes.get_ylabel() or figure.get_supylabel())


def test_a_notebook_draws_a_figure_without_pyplot(nb10_result):
    shown, _ = DisplayFormatter().format(nb10_result.figure("data"))
    assert "image/png" in shown


def test_a_model_has_one_colour(nb10_result):
    figures = [nb10_result.figure(name) for name in ("data", "profiles", "pareto_k", "shared")]
    lines = [line for figure in figures for axes in figure.axes for line in axes.lines]
    colours = {(line.get_label(), to_hex(line.get_color())) for line in lines if line.get_label() in nb10_result.models}
    assert colours == {("normal", "#0072b2"), ("student_t", "#d55e00")}


def test_an_unknown_name_lists_the_known(nb10_result):
    with pytest.raises(InputError, match=r"no figure `trace`.*`loo_pit`"):
        nb10_result.figure("trace")
    with pytest.raises(InputError, match=r"no table `data`.*`laplace_terms`"):
        nb10_result.table("data")


def test_what_does_not_apply_is_withheld_with_a_reason(nb10_result):
    normal = variants.withheld(nb10_result.models["normal"])
    result = variants.of(nb10_result, {"flat": type(normal)(evidence=normal.evidence, findings=normal.findings)})
    for call, names in ((result.figure, set(FIGURES)), (result.table, set(TABLES) - {"evidence", "models"})):
        for name in names:
            with pytest.raises(Withheld, match="It needs"):
                call(name)
    with pytest.raises(Withheld, match="two models"):
        result.averaged_draws()


def test_averaged_draws_come_from_each_model_by_its_probability(nb10_result):
    odds = 3 * nb10_result.bayes_factor("student_t", "normal").value
    result = variants.of(nb10_result, nb10_result.models, {"normal": odds, "student_t": 1})
    draws = result.averaged_draws()
    assert draws.shape == (4000, 100) and np.array_equal(draws, result.averaged_draws())
    from_normal = np.isin(draws[:, 0], result.models["normal"].posterior["posterior_predictive"]["weight"][..., 0])
    assert from_normal.mean() == pytest.approx(0.75, abs=4 * math.sqrt(0.75 * 0.25 / 4000))


def with_replicates(result, change):
    """The normal model alone, with its data and all its replicates changed."""
    model = result.models["normal"]
    tree = model.posterior.copy(deep=True)
    for group, name in (("predictive", "observed"), ("prior_predictive", "weight"), ("posterior_predictive", "weight")):
        tree[group][name].values[:] = change(tree[group][name].values)
    return variants.of(result, {"normal": model.model_copy(update={"posterior": tree})})


def test_a_binary_outcome_is_checked_by_its_frequencies(nb10_result, nb10):
    (axes,) = with_replicates(nb10_result, lambda y: y > 405).figure("posterior_predictive").axes
    assert axes.lines[0].get_xydata().tolist() == [[0, np.sum(nb10 <= 405)], [1, np.sum(nb10 > 405)]]


def test_a_prior_predictive_over_many_powers_of_ten_is_logged(nb10_result):
    assert nb10_result.figure("prior_predictive").axes[0].get_xlabel() == "weight"
    result = with_replicates(nb10_result, lambda y: np.exp(y - 400))
    assert result.figure("prior_predictive").axes[0].get_xlabel() == "log10 of weight"
