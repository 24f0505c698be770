"""The warning that a term's effect varies between groups, in formulas that have no such slope."""

import numpy as np
import pandas as pd
import pytest
from formulas import only, prepared
from scipy import special, stats

from stancompare.comparison import Sources, assemble
from stancompare.formulas.missing_slopes import _p_value
from stancompare.options import Settings
from stancompare.records import Evidence, ModelResult, Run, Summary


def layout(repeats, labels="ab", groups=12):
    cells = pd.MultiIndex.from_product([range(groups), list(labels), range(repeats)], names=["id", "cond", "item"])
    return cells.to_frame(index=False)


def study(spread, repeats=8, labels="ab"):
    rng, data = np.random.default_rng(0), layout(repeats, labels)
    level, slope = rng.normal(size=(2, 12))
    return data.assign(y=level[data.id] + spread * slope[data.id] * (data.cond == "b") + rng.normal(size=len(data)))


def record(model, **more):
    return model.with_formula(ModelResult(evidence=Evidence(status="ok", log_evidence=0, mcse=0), findings=[], **more))


def warning(formulas, data, **options):
    models = prepared(formulas, data, **options)
    run = Run(data="", checksum="", settings=Settings(), versions={}, options=options)
    sources = Sources(False, {name: model.data for name, model in models.items()})
    result = assemble({name: record(model) for name, model in models.items()}, run, [], "equal", (), sources)
    return dict(zip(result.verdict_kinds, result.verdict, strict=True)).get("slopes")


PAIR = ["y ~ (1 | id)", "y ~ cond + (1 | id)"]


def test_the_verdict_gives_the_formulas_that_allow_for_a_slope():
    text, mended = warning(PAIR, study(2)), [formula.replace("(1", "(1 + cond") for formula in PAIR]
    assert "`cond` varies between the groups of `id`" in text and "compare `{}` and `{}`".format(*mended) in text
    assert warning(mended, study(2)) is None and warning([PAIR[1], mended[1]], study(2)) is None
    assert warning([f"{formula} + (0 + cond | id)" for formula in PAIR], study(2)) is None


@pytest.mark.parametrize("side", [0, 1])
def test_a_slope_on_one_side_of_a_term_leaves_it_weighed_without_one(side):
    mended = [formula.replace("(1", "(1 + cond") for formula in PAIR]
    assert warning([*PAIR, mended[side]], study(2)).endswith("compare `{}` and `{}`.".format(*mended))
    assert warning([*PAIR, *mended], study(2)) is None


def test_a_factor_of_more_labels_gets_an_intercept_for_each_cell():
    data, mended = study(2, labels="abc"), "y ~ cond + (1 | id) + (1 | id:cond)"
    assert f"as in `{mended}`" in warning(PAIR[1], data, subsets=True) and warning(mended, data) is None


@pytest.mark.parametrize("data", [study(0), study(2, repeats=1), study(2).query("(id < 6) == (cond == 'a')")])
def test_there_is_no_warning_without_a_slope_that_the_data_can_show(data):
    assert warning(PAIR, data) is None


def test_it_is_the_f_test_of_the_interaction():
    data = study(0.6).sample(frac=0.8, random_state=0)
    model = only("y ~ cond + (1 | id) + (1 | item)", data)

    def fit(*cells):
        columns = np.hstack([pd.get_dummies(each).to_numpy(float) for each in cells])
        solution, _, rank, _ = np.linalg.lstsq(columns, data.y, rcond=1e-9)
        return np.sum((data.y - columns @ solution) ** 2), len(data) - rank

    (before, more), (after, fewer) = fit(data.id, data.cond, data.item), fit(data.id.astype(str) + data.cond, data.item)
    exact = stats.f.sf((before - after) / (more - fewer) / (after / fewer), more - fewer, fewer)
    assert _p_value(model.design, record(model), model.data, model.design.formula.fixed[0], 0) == pytest.approx(exact)


OUTCOMES = {
    "student_t": lambda eta, rng: eta + rng.standard_t(4, len(eta)),
    "bernoulli": lambda eta, rng: rng.binomial(1, special.expit(eta)),
    "poisson": lambda eta, rng: rng.poisson(np.exp(1 + eta)),
    "negative_binomial": lambda eta, rng: rng.poisson(np.exp(1 + eta) * rng.gamma(2, 0.5, len(eta))),
}


@pytest.mark.parametrize("family", OUTCOMES)
def test_false_alarms_are_as_rare_as_stated_and_a_large_slope_is_found(family):
    rng, data = np.random.default_rng(1), layout(20)
    model = only(PAIR[1], data.assign(y=OUTCOMES[family](np.zeros(len(data)), rng)), family=family)
    fitted = record(model, parameters={"shape": Summary(mean=2, sd=0, lower=2, upper=2)})

    def p_value(spread):
        level, slope = rng.normal(size=(2, 12, 1)).repeat(40, axis=2).reshape(2, -1)
        y = OUTCOMES[family](level + (0.8 + spread * slope) * (data.cond == "b").to_numpy(), rng)
        return _p_value(model.design, fitted, {**model.data, "y": y}, model.design.formula.fixed[0], 0)

    alarms = sum(p_value(0) < 0.05 for _ in range(200))
    assert 1 <= alarms <= stats.binom.ppf(0.999, 200, 0.05)
    assert np.median([p_value(2) for _ in range(9)]) < 0.01
