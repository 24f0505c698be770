"""How a formula's left side is read in each family, and what is refused before anything runs."""

import numpy as np
import pandas as pd
import pytest
from formulas import only, table

from stancompare import InputError
from stancompare.formulas import is_separated, misfits
from stancompare.output.figures.families import kaplan_meier

DATA = table().assign(side=np.resize(["none", "right", "none", "left"], 40), status=lambda frame: frame.sick + 1)
OWN = ["Intercept ~ normal(0, 1)"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("arm ~ x", {"family": "ordinal"}, r"have no order.*factor\(arm, levels=c\('high', 'low', 'mid'\)\)"),
        ("factor(arm, levels=c('low', 'mid')) ~ x", {"family": "ordinal"}, "`high` is not among its levels"),
        ("factor(arm, levels=c('low', 'mid', 'high')) ~ x", {}, "needs --family ordinal"),
        ("k ~ 0", {"family": "ordinal"}, "cutpoints stand for the intercept"),
        ("I(0 * k) ~ x", {"family": "ordinal"}, "from 2 to 50 different values"),
        ("y ~ x", {"family": "beta"}, "above 0 and below 1"),
        ("I(y - 1) ~ x", {"family": "gamma"}, "be positive"),
        ("I(0 * y + 2) ~ x", {"family": "gamma"}, "no noise"),
        ("k ~ x", {"family": "beta_binomial"}, "needs the number of trials"),
        ("k | cens(sick) ~ x", {"family": "poisson"}, "is censored, which needs --family normal.* or beta"),
        ("y | cens(k) ~ x", {}, "must be 0, 1 or -1"),
        ("Surv(y, k) ~ x", {}, "1 for an event"),
        ("Surv(y, k < 0) ~ x", {}, "every row is censored"),
        ("Surv(w, y, sick) ~ x", {}, "a time and an event"),
        ("Surv(y, sick) ~ x + sick", {}, "reads the outcome"),
        ("Surv(y, sick) ~ x", {"prior": "jzs"}, "jzs is for"),
        ("y | weights(w) ~ x", {}, "stancode"),
        ("y ~ s(x)", {}, "stancode"),
        ("y ~ x", {"family": "von_mises"}, "stancode"),
        ("y | se(w) ~ x + (1 | site)", {"prior": OWN}, r"give your own.*'x ~ normal\(0, 1\)' --prior 'sd ~ normal"),
        ("y | se(sick) ~ 1", {"prior": OWN}, "standard error must be positive"),
        ("y | se(w) ~ 1", {"prior": OWN, "family": "student_t"}, "needs --family normal"),
    ],
)
def test_what_a_family_cannot_have_is_refused(formula, options, message):
    with pytest.raises(InputError, match=message):
        only(formula, DATA, **options)


@pytest.mark.parametrize(
    ("alias", "family"), [("gaussian", "normal"), ("cumulative", "ordinal"), ("negbinomial", "negative_binomial")]
)
def test_a_family_has_its_name_in_brms_too(alias, family):
    assert only("k ~ x", family=alias).design.family == family


@pytest.mark.parametrize("left", ["Surv(y, sick)", "Surv(y, status)", "Surv(y, status == 2)", "y | cens(1 - sick)"])
def test_surv_marks_the_events_and_cens_the_others(left):
    data = only(f"{left} ~ x", DATA, family="weibull").data
    assert data["right_censored"].tolist() == (1 + np.flatnonzero(DATA.sick == 0)).tolist()


def test_censoring_may_be_given_in_words_and_is_no_predictor():
    model = only("y | cens(side) ~ .", DATA[["y", "side", "x"]])
    assert (model.data["right_censored"][0], model.data["left_censored"][0], model.design.names) == (2, 4, ["x"])


def test_categories_keep_the_order_that_they_were_given():
    order = ["low", "never", "mid", "high"]
    ordered = DATA.assign(arm=pd.Categorical(DATA.arm, order, ordered=True))
    for formula, data in (("arm ~ x", ordered), (f"ordered(arm, levels=c{tuple(order)}) ~ x", DATA)):
        model = only(formula, data, family="ordinal")
        assert model.design.categories == ["low", "mid", "high"]
        assert model.data["y"].tolist() == DATA.arm.map({"low": 1, "mid": 2, "high": 3}).tolist()


@pytest.mark.parametrize("is_misfit", [False, True])
def test_a_misfit_names_what_would_mend_it(is_misfit):
    rng, rows = np.random.default_rng(1), np.arange(200)
    data = table(200).assign(k=rng.poisson(3, 200) * (rng.random(200) > 0.3 * is_misfit))
    data["y"] = rng.normal(size=200) * (1 + 2 * is_misfit * (data.arm == "mid"))
    for formula, family, replicates, mend in (
        ("k ~ x", "poisson", rng.poisson(data.k.mean(), (2000, 200)), "--family poisson,zero_inflated_poisson"),
        ("y ~ x + arm", "normal", rng.normal(0, data.y.std(), (2000, 200)), "`y ~ x + arm; sigma ~ arm`"),
    ):
        model = only(formula, data, family=family)
        found = [mend in each.message for each in misfits(model.design, model.data, rows, replicates)]
        assert found == [True] * is_misfit


@pytest.mark.parametrize(
    ("left", "family", "separated"),
    [
        ("Surv(y, sick)", "weibull", False),
        ("Surv(y, sick & !mid)", "weibull", True),
        ("k", "ordinal", False),
        ("ifelse(mid, 3, pmin(k, 3))", "ordinal", True),
    ],
)
def test_a_group_that_is_all_at_one_end_is_separated(left, family, separated):
    model = only(f"{left} ~ x + arm", DATA.assign(mid=DATA.arm == "mid"), family=family)
    assert is_separated(model.design, model.data) == separated


def test_a_censored_value_is_at_risk_at_its_own_time():
    times, curve = kaplan_meier(np.array([1.0, 2, 2, 3, 4]), np.array([False, False, True, False, True]))
    assert (times.tolist(), curve) == ([1, 2, 3, 4], pytest.approx([0.8, 0.6, 0.3, 0.3]))
