"""Reading --hypothesis, and refusing a bad one before anything is compiled."""

from math import inf

import pytest
from formulas import only, prepared, table

from stancompare import InputError
from stancompare.formulas import named_in
from stancompare.records import Linear
from stancompare.request import make_request
from stancompare.request.hypotheses import read_hypothesis

PROGRAM = """data { int N; vector[N] y; }
parameters { vector[N] m; real<lower=0> lambda; }
transformed parameters { matrix[2, N] both = [m', m']; }
model { m ~ normal(0, 1); lambda ~ exponential(1); y ~ normal(m, lambda); }
generated quantities { real gap = m[1] - m[2]; }"""


@pytest.mark.parametrize(
    ("text", "names", "conditions"),
    [
        ("lambda>1e-3", ["lambda"], [("_0", 0.001, inf)]),
        ("0.1 >= b >= -1/10", ["b"], [("_0", -0.1, 0.1)]),
        ("b > 0 and 1 > b and b > -5", ["b"], [("_0", 0, 1)]),
        ("m[1] < m[ 2 ] == m[3]", ["m[1]", "m[2]", "m[3]"], [("(_1) - (_2)", 0, 0), ("(_0) - (_1)", -inf, 0)]),
        ("exp(arm[low dose]:x) > `log(w)`^2", ["arm[low dose]:x", "log(w)"], [("(exp(_0)) - (_1^2)", 0, inf)]),
        ("`a < b and c` = 2", ["a < b and c"], [("_0", 2, 2)]),
    ],
)
def test_a_statement_is_read(text, names, conditions):
    hypothesis = read_hypothesis(text)
    assert list(hypothesis.names) == names
    assert [(condition.expression, condition.low, condition.high) for condition in hypothesis.conditions] == conditions


@pytest.mark.parametrize(
    "text",
    ["", "b", "1 > 0", "b != 0", "b > 0 or b < 1", "b > 0 and", "b <> 1", "b > 1/0", "b > 1e999", "b > 'a'", "b > \0"],
)
def test_what_is_no_statement_is_refused(text):
    with pytest.raises(InputError, match="cannot read"):
        read_hypothesis(text)


def test_a_statement_is_never_run(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        read_hypothesis(f"b > open({str(tmp_path / 'made')!r}, 'w').write('1')")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", ["1 < b < 0", "b = 0 and b = 1", "b = 0 and b > 0"])
def test_a_contradiction_is_refused(text):
    with pytest.raises(InputError, match="No value satisfies"):
        read_hypothesis(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lamda > 1", "no parameter `lamda`.*Did you mean `lambda`"),
        ("m > 0", r"as in `m\[1\]`"),
        ("lambda[1] > 0", "as in `lambda`"),
        ("m[0] > 0", "count from 1"),
        ("both[2,4] > 0", "size 2 by 3"),
        ("gap > 0", "Move it to `transformed parameters`"),
        ("y[1] > 0", "no parameter"),
        (["m[1] > 0", 3], "each as text"),
    ],
)
def test_a_name_that_the_program_lacks_is_refused(stan_file, text, message):
    request = make_request([stan_file(PROGRAM)], {"data": {"N": 3, "y": [1, 2, 3]}, "hypothesis": text})
    with pytest.raises(InputError, match=message):
        request.prepare(request.load())


def test_a_hypothesis_goes_to_the_models_that_have_its_names():
    models = prepared(["y ~ 1", "y ~ x", "y ~ arm * x"], hypothesis=["x > 0", "arm[mid]:x = 0", "sigma < 1"])
    assert [len(model.hypotheses) for model in models.values()] == [1, 2, 3]
    with pytest.raises(InputError, match=r"no coefficient `arm\[top\]`. It has `Intercept`, `arm\[low\]`"):
        prepared("y ~ arm", hypothesis="arm[top] > 0")


def test_a_formula_without_a_term_does_not_answer_with_a_parameter_of_that_name():
    data = table().rename(columns={"x": "a", "w": "sigma"})
    models = prepared(["y ~ 1", "y ~ a + sigma"], data, hypothesis=["a > 0", "sigma > 0"])
    assert [len(model.hypotheses) for model in models.values()] == [0, 2]


def test_a_transformed_predictor_is_not_taken_for_a_transformed_coefficient():
    with pytest.raises(InputError, match="in backticks"):
        prepared("y ~ w + log(w)", hypothesis="log( w ) > 0")
    assert only("y ~ w + log(w)", hypothesis="`log(w)` > 0").hypotheses[0].names == ("log(w)",)


@pytest.mark.parametrize(("formula", "baseline"), [("y ~ arm", "arm[high]"), ("y ~ C(site)", "C(site)[1]")])
def test_the_coefficient_of_a_baseline_is_0(formula, baseline):
    assert named_in(only(formula).design)[baseline] == Linear(constant=0, weights={})
