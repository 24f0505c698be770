"""A formula means what it means in R or is refused, and no part of it is ever run."""

import builtins
import random
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from formulas import table

from stancompare import InputError
from stancompare.formulas.expressions.grammar import Unparsable, parse
from stancompare.formulas.parse import parse_formula
from stancompare.formulas.predictors import Predictors
from stancompare.inputs.data import load_data
from stancompare.records import Coding, Expression, Term

FRAME = table().assign(side=["u", "v"] * 20)
DATA = load_data(FRAME).table
X, W = FRAME.x.to_numpy(), FRAME.w.to_numpy()


def matrix(terms, data=DATA):
    return Predictors(data).matrix(parse_formula(f"y ~ {terms}", data).fixed)


def for_new_rows(terms, rows):
    fixed, fitted = parse_formula(f"y ~ {terms}", DATA).fixed, Predictors(DATA)
    fitted.matrix(fixed)
    saved = Coding.model_validate_json(fitted.coding.model_dump_json())
    return Predictors(load_data(pd.DataFrame(rows)).table, saved, is_new=True).matrix(fixed).values


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I((x > 5) + (w > 2))", 1.0 * (X > 5) + (W > 2)),
        ("I(-(x > 5))", -1.0 * (X > 5)),
        ("I(x > 5 & w > 2 | w < 1.2)", ((X > 5) & (W > 2)) | (W < 1.2)),
        ("I(!x > 5)", X <= 5),
        ("I(-w^2^-1)", -np.sqrt(W)),
        ("I(2 * x %% 3)", 2 * (X % 3)),
        ("log(w, 2)", np.log2(W)),
        ("np.tanh(x)", np.tanh(X)),
        ("I(arm %in% c('low', 'mid'))", FRAME.arm != "high"),
        ("ifelse(arm == 'low', x, pmax(w, 2))", np.where(FRAME.arm == "low", X, np.maximum(W, 2))),
        ("scale(x)", (X - X.mean()) / X.std(ddof=1)),
        ("I((x - mean(x)) / sd(x))", (X - X.mean()) / X.std(ddof=1)),
    ],
)
def test_an_expression_has_its_value_in_r(term, expected):
    np.testing.assert_allclose(matrix(term).values[:, 0], expected)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("I(x > 5):w", ["I(x > 5)[FALSE]:w", "I(x > 5)[TRUE]:w"]),
        ("x %in% side", ["x:side[u]", "x:side[v]"]),
        ("side / x", ["side[v]", "side[u]:x", "side[v]:x"]),
        ("(x + w + n)^2 - x:w", ["x", "w", "n", "x:n", "w:n"]),
        ("x - 1 + 1", ["x"]),
        ("relevel(factor(arm), ref='mid')", [f"relevel(factor(arm), ref='mid')[{label}]" for label in ("high", "low")]),
        ("arm:side", ["side[v]", "arm[low]:side[u]", "arm[mid]:side[u]", "arm[low]:side[v]", "arm[mid]:side[v]"]),
    ],
)
def test_terms_have_the_columns_of_r(terms, names):
    assert matrix(terms).names == names


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("(x - 1)", "intercept"),
        ("x + (0 + w)", "intercept"),
        (". - X", "no column `X`"),
        (". + (1 | site)", "Write . - site"),
        (". + offset(log(n))", "Write . - n"),
        ("x^2", r"write I\(x\^2\)"),
        ("x:w + x:arm", "Add `x`"),
        ("x * offset(w)", "by itself"),
        ("x - (1 | site)", "by itself"),
        ("x | site", "in brackets"),
        ("exp10(w)", "no function `exp10`"),
        ("np.log(x, w)", "does not fit the arguments"),
        ("poly(x, w)", "single numbers"),
        ("bs(x, df=1e9)", "whole number"),
        ("I(1 < x < 2)", "chained"),
        ("I(x * c(1, 2))", "one number for each row"),
        ("log(arm)", "needs numbers"),
        ("I(arm == 'Low')", "no label `Low`"),
        ("I(log(x - 5) > 0)", "not a finite number"),
        ("(" * 2000 + "x" + ")" * 2000, "too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_what_would_not_mean_the_same_is_refused(terms, message):
    with pytest.raises(InputError, match=message):
        matrix(terms)


def test_any_name_is_a_column_of_its_own():
    names = ["CD4+", "CD4-", "µg", "m²", "I", "C", "yield", "pi", "T"]
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (20, 10)), columns=["y", *names])
    made = matrix(" + ".join(f"scale(I(`{name}`))" for name in names), load_data(frame).table)
    np.testing.assert_allclose(made.values, ((frame - frame.mean()) / frame.std())[names])
    assert made.names[:3] == ["scale(I('CD4+'))", "scale(I('CD4-'))", "scale(I(µg))"]


@pytest.mark.parametrize("terms", ["poly(x, 3)", "bs(x, df=5)", "ns(x, 3)", "I(x / max(x))", "scale(center(x)^2)"])
def test_a_transform_remembers_the_fitted_rows(terms):
    np.testing.assert_allclose(for_new_rows(terms, FRAME[3:4]), matrix(terms).values[3:4], atol=1e-12)


@pytest.mark.parametrize(("terms", "degree"), [("bs(x, df=5)", 3), ("ns(x, df=3)", 1)])
def test_a_spline_goes_on_beyond_the_fitted_range(terms, degree):
    beyond = for_new_rows(terms, {"x": X.max() + np.arange(6)})
    assert np.abs(np.diff(beyond, degree + 1, axis=0)).max() < 1e-9 < np.abs(np.diff(beyond, degree, axis=0)).max()


def test_a_design_that_is_too_large_is_refused_before_it_is_built():
    rows = np.arange(4010)
    data = load_data(pd.DataFrame({"y": rows, "a": rows % 400, "b": rows % 401})).table
    tracemalloc.start()
    with pytest.raises(InputError, match="160,400 coefficients"):
        matrix("C(a) * C(b)", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_too_many_terms_are_refused_before_they_are_expanded():
    data = load_data(pd.DataFrame(np.eye(1500)[:3]).add_prefix("x").assign(y=1)).table
    assert len(parse_formula("y ~ " + " + ".join(data.names[:-1]), data).terms) == 1500
    with pytest.raises(InputError, match="over 5,000 terms"):
        parse_formula("y ~ .^20", data)


CODE = ["np.save({}, x)", "I(x.to_csv({}))", "{{open({}, 'w')}}", "log(x, open({}, 'w'))", "I([np.save][0]({}, x))"]


@pytest.mark.parametrize("code", CODE)
def test_code_is_refused_in_a_formula_and_in_saved_results(code, tmp_path):
    text = code.format(repr(str(tmp_path / "ran")))
    with pytest.raises(InputError):
        matrix(text)
    for grammar in ("R", "Python"):
        with pytest.raises(InputError, match="cannot be worked out"):
            Predictors(DATA, is_new=True).number(Expression(text=text, columns=("x",), grammar=grammar))
    assert not list(tmp_path.iterdir())


def test_nothing_is_compiled_as_python(monkeypatch):
    terms = "arm * scale(x) + bs(w, df=4) + np.tanh(n) + C(sick)"
    expected = matrix(terms).values  # which also imports what it needs
    with monkeypatch.context() as patched:
        for name in ("eval", "exec", "compile"):
            patched.setattr(builtins, name, None)
        made = for_new_rows(terms, FRAME)
    np.testing.assert_allclose(made, expected)


def saved_as_python(text, coding):
    term = Term(factors=(Expression(text=text, columns=tuple(name for name in ("x", "w", "n") if name in text)),))
    return Predictors(load_data(FRAME.assign(n=2.0)).table, Coding(**coding), is_new=True).matrix([term]).values[:, 0]


@pytest.mark.parametrize(
    ("text", "coding", "expected"),
    [
        ("I(x ** 2 * (w > 2))", {}, X**2 * (W > 2)),
        ("I((x > 5) & (w > 2))", {}, (X > 5) & (W > 2)),
        ("scale(x**2)", {"transforms": {"scale(x ** 2)": {"ddof": 1, "center": 3, "scale": 2}}}, (X**2 - 3) / 2),
        ("poly(x, 1)", {"transforms": {"poly(x, 1)": {"alpha": {"0": 5}, "norms2": {"0": 9, "1": 4}}}}, (X - 5) / 2),
        ("bs(w, degree=1)", {"transforms": {"bs(w, degree=1)": {"knots": [1, 1, 3, 3]}}}, (W - 1) / 2),
        ("C(n)", {"levels": {"C(n)": [0.5, 2.0]}}, 1),
    ],
)
def test_an_expression_that_was_saved_as_python_keeps_its_value(text, coding, expected):
    np.testing.assert_allclose(saved_as_python(text, coding), expected)


@pytest.mark.parametrize(
    "text", ["I((x > 5) + (w > 2))", "I(-(x > 5))", "I(x > 5 | w)", "log(x, w)", "cr(x)", "scale(x)"]
)
def test_one_that_would_now_mean_something_else_is_refused(text):
    with pytest.raises(InputError, match=r"earlier stancompare.*Run the comparison again"):
        saved_as_python(text, {})


LEAVES = ["x", "w", "arm", "side", ".", "0", "1", "2.5", "'low'", "`x`"]
OPERATORS = ["+", "+", "+", "-", "*", ":", "/", "^", "%in%", ">", "==", "&", "|", "%%"]
CALLS = ["I", "log", "poly", "factor", "offset", "c", "scale", "ifelse", "ns", "mean", "relevel", "", "-", "!"]


def random_text(rng, depth=3):
    """Write something like an expression, now and then with a slip."""
    if not depth:
        return rng.choice(LEAVES if rng.random() < 0.97 else [*OPERATORS, *"()!,=~`[]"])
    first, second = (random_text(rng, rng.randrange(depth)) for _ in range(2))
    call, joined = rng.choice(CALLS), f"{first} {rng.choice(OPERATORS)} {second}"
    return rng.choice([joined, joined, joined, f"{call}({first})", f"{call}({joined})", f"{call}({first}, {second})"])


def test_a_tree_is_printed_as_text_that_gives_it_again():
    rng, trees = random.Random(0), []
    for _ in range(2000):
        try:
            trees.append(parse(random_text(rng)))
        except Unparsable:
            continue
    assert len(trees) > 1000 and all(parse(str(tree)) == tree for tree in trees)


def test_any_text_is_refused_or_means_what_its_shown_formula_does():
    rng, accepted = random.Random(1), 0
    for _ in range(2000):
        try:
            formula = parse_formula(f"y ~ {random_text(rng)}", DATA)
            values = Predictors(DATA).matrix(formula.fixed).values
        except InputError:
            continue
        accepted += 1
        assert parse_formula(formula.text, DATA) == formula and np.isfinite(values).all()
    assert accepted > 100
