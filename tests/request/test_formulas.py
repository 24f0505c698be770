"""From the text of a formula to a program's data, with no compile."""

import numpy as np
import pandas as pd
import pytest
from formulas import only, prepared, table

from stancompare import InputError
from stancompare.analyses import separation
from stancompare.formulas import coefficient_values, named_in
from stancompare.formulas.design import new_rows_data
from stancompare.formulas.parse import parse_formula
from stancompare.inputs.data import load_data
from stancompare.records import Design
from stancompare.request import make_request


@pytest.mark.parametrize(
    ("formula", "name", "coefficients"),
    [
        ("y~x+w", "y ~ x + w", ["x", "w"]),
        ("y ~ arm*x - x", "y ~ arm + arm:x", ["arm[low]", "arm[mid]", "arm[high]:x", "arm[low]:x", "arm[mid]:x"]),
        ("log(y) ~ sqrt(w) + I(x^2)", "log(y) ~ sqrt(w) + I(x^2)", ["sqrt(w)", "I(x^2)"]),
        ("y ~ . - n - k - sick - arm - site + (1|site)", "y ~ x + w + (1 | site)", ["x", "w"]),
        ("y ~ (x || site) + offset(w)", "y ~ (1 | site) + (0 + x | site) + offset(w)", []),
        ("y ~ (1 | site/arm)", "y ~ (1 | site) + (1 | site:arm)", []),
        ("y ~ factor(sick)", "y ~ factor(sick)", ["factor(sick)[1]"]),
        ("mine = y ~ 1", "mine", []),
    ],
)
def test_a_formula_is_read(formula, name, coefficients):
    model = only(formula)
    assert (model.name, model.design.names) == (name, coefficients)
    for term in model.design.terms:
        columns = model.data["Z"][:, np.array(model.design.terms) == term]
        np.testing.assert_allclose(columns.T @ columns, 40 * np.eye(columns.shape[1]), atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        *(("y ~ x + arm + (w || site)", family) for family in ("normal", "student_t", "lognormal")),
        *(("k ~ x + offset(log(n)) + (1 | site)", family) for family in ("poisson", "negative_binomial")),
        ("sick ~ 1", "bernoulli"),
        ("k | trials(n) ~ x + (1 | site)", "binomial"),
    ],
)
def test_the_audit_passes_each_program_on_its_text(formula, family):
    audit = only(formula, family=family).audit()
    assert (audit.status, audit.correction, audit.needs_compile) == ("ok", 0, False)


def test_jzs_priors_are_shared_and_improper():
    audits = [model.audit() for model in prepared(["y ~ 1", "y ~ x"], prior="jzs").values()]
    assert {(audit.status, audit.improper) for audit in audits} == {("relative", audits[0].improper)}


@pytest.mark.parametrize(
    ("formula", "family", "is_separated"),
    [
        ("sick ~ x + arm", "bernoulli", False),
        ("I(x > 5) ~ w", "bernoulli", False),
        ("big ~ x", "bernoulli", True),
        ("k | trials(n) ~ arm", "binomial", False),
        ("none_if_low | trials(n) ~ x + arm", "binomial", True),
        ("none_if_low ~ x", "poisson", False),
        ("none_if_low ~ x + arm", "poisson", True),
    ],
)
def test_separation_is_noticed(formula, family, is_separated):
    data = table().assign(big=lambda rows: rows.x > 6, none_if_low=lambda rows: rows.k * (rows.arm != "low"))
    assert bool(separation(only(formula, data, family=family))) == is_separated


def test_successes_and_failures_are_trials():
    np.testing.assert_array_equal(only("cbind(k, n - k) ~ x", family="binomial").data["trials"], table().n)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ xx", {}, "no column `xx`"),
        ("y ~ log(ww)", {}, "no column `ww`"),
        ("y ~ lg(w)", {}, "no function `lg`"),
        ("y ~ x +* w", {}, "cannot be read"),
        ("y ~ (x", {}, "cannot be read"),
        ("~ x", {}, "one ~"),
        ("y ~ 0 + x", {}, "intercept"),
        ("y ~ x + log(y)", {}, "reads the outcome"),
        ("y ~ (0 + arm | site)", {}, "2 columns"),
        ("y ~ (0 + C(sick) | site)", {}, r"Add `\(1 \| site\)`"),
        ("y ~ (1 | x)", {}, "group of its own"),
        ("y ~ x + same", {}, "`same` is the same in every row"),
        ("y ~ x + word", {}, "`word` is the same in every row"),
        ("y ~ x + arm + w + total", {}, "full rank.*`x`, `w` and `total`"),
        ("y ~ x + later", {}, "full rank.*`x` and `later`"),
        ("y ~ C(x) + w", {}, "only 40 rows"),
        ("total ~ x + w", {}, "fits every row exactly"),
        ("y ~ log(w - 2)", {}, "not a finite number in rows"),
        ("y ~ gappy", {}, "--drop-missing"),
        ("sick ~ x", {}, "--family bernoulli"),
        ("arm ~ x", {}, "only numbers"),
        ("k ~ x", {"family": "lognormal"}, "must be positive"),
        ("k ~ x", {"family": "bernoulli"}, "0 or 1"),
        ("y ~ x", {"family": "poisson"}, "must hold counts"),
        ("k ~ x", {"family": "binomial"}, "number of trials"),
        ("n | trials(k) ~ x", {"family": "binomial"}, "at most its"),
        ("k | trials(n) ~ x", {}, "only --family binomial"),
        ("y ~ x", {"family": "normel"}, "Did you mean `normal`"),
        ("y ~ x", {"family": "student_t", "prior": "jzs"}, "normal family with only"),
        ("y ~ x", {"prior": "likelihood-interval"}, "`y ~ 1`"),
        (["y ~ x + w", "y ~ w + x"], {}, "same model"),
        ("normal", {"subsets": True}, "--subsets is for formulas"),
    ],
)
def test_bad_input_is_refused(formula, options, message):
    data = table().assign(same=2.5, word="a", total=lambda d: d.x + 2 * d.w, later=lambda d: d.x + 1e9)
    with pytest.raises(InputError, match=message):
        prepared(formula, data.assign(gappy=data.x.mask(data.index == 3)), **options)


def test_an_outcome_that_is_constant_within_groups_is_refused():
    with pytest.raises(InputError, match="fits every row exactly"):
        only("level ~ x + (1 | site)", table().assign(level=lambda rows: np.sqrt(rows.site)))


def test_names_and_labels_are_never_run(tmp_path):
    code = f"__import__('pathlib').Path('{tmp_path}/ran').touch()"
    data = table()[["y", "x", "w", "arm"]].rename(columns={"x": code, "w": f"a` + {{{code}}} + `b"})
    data["arm"] = data.arm.replace("mid", code)
    design = Design.model_validate_json(only("y ~ .", data).design.model_dump_json())
    assert new_rows_data(design, load_data(data).table)["X"].shape == (40, 5)
    assert not (tmp_path / "ran").exists()


def test_awkward_names_can_be_written():
    data = table().rename(columns={"x": "Sepal.Length", "w": "body mass"})
    model = only("y ~ I(Sepal.Length^2) + log(`body mass`) + `body mass`", data)
    assert model.design.names == ["I(Sepal.Length^2)", "log(body mass)", "body mass"]
    assert model.name == f"y ~ {' + '.join(model.design.names)}"


def test_all_models_keep_the_same_rows():
    data = table().assign(w=lambda d: d.w.mask(d.index < 3))
    assert {model.data["N"] for model in prepared(["y ~ x", "y ~ w"], data, drop_missing=True).values()} == {37}


def test_subsets_keep_main_effects_with_their_interaction():
    assert list(prepared(["y ~ x * w", "y ~ w:x + x + w + n"], subsets=True))[:6] == [
        *("y ~ 1", "y ~ x", "y ~ w", "y ~ x + w", "y ~ x + w + x:w", "y ~ n")
    ]
    assert len(prepared(["y ~ x * w", "y ~ w:x + x + w + n"], subsets=True, family="normal,student_t")) == 20


def test_every_subset_has_the_varying_terms():
    assert list(prepared("y ~ x + (x || site)", subsets=True)) == [
        "y ~ (1 | site) + (0 + x | site)",
        "y ~ x + (1 | site) + (0 + x | site)",
    ]


def test_every_subset_has_the_terms_to_keep_and_their_parts():
    kept = prepared(["y ~ x * w + poly(n, 2) + k", "y ~ x"], subsets=True, keep=["w : x", "poly(n,2)"])
    assert list(kept) == ["y ~ x + w + poly(n, 2) + x:w", "y ~ x + w + poly(n, 2) + k + x:w", "y ~ 1", "y ~ x"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "x"}, "needs --subsets"),
        ({"keep": "n", "subsets": True}, "no formula has such a term"),
        ({"keep": "weight", "subsets": True}, "--keep names `weight`, which is no term"),
        ({"keep": "1", "subsets": True}, "which is no term"),
    ],
)
def test_a_term_that_cannot_be_kept_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        prepared("y ~ x + w", **options)


def test_too_many_subsets_are_refused_at_once():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 61))).add_prefix("x")
    with pytest.raises(InputError, match="limit is 4,096"):
        prepared("x0 ~ .", data, subsets=True)


def test_coefficients_are_those_of_least_squares():
    data = table()
    model = only("y ~ x + w", data)
    y, centre, scale = (model.data[name] for name in ("y", "centre", "scale"))
    a, gamma = (y.mean() - centre) / scale, np.linalg.lstsq(model.data["Z"], y)[0] / scale
    exact = np.linalg.lstsq(np.column_stack([np.ones(40), data.x, data.w]), y)[0]
    draws = {"a_std": np.array([[a]]), "gamma_std": np.array([[gamma]])}
    np.testing.assert_allclose(coefficient_values(model.design, draws)[0, 0], exact)
    elements = {"a_std": a, "gamma_std[1]": gamma[0], "gamma_std[2]": gamma[1]}
    by_map = [
        linear.constant + sum(weight * elements[element] for element, weight in linear.weights.items())
        for linear in named_in(model.design).values()
    ]
    np.testing.assert_allclose(by_map, exact)


def test_new_rows_are_coded_as_the_fitted_ones_were():
    data = table()
    model = only("y ~ poly(x, 2) + bs(w, df=3) + arm + C(sick) + offset(scale(n)) + (k || site)", data)
    design = Design.model_validate_json(model.design.model_dump_json())
    rows = data.iloc[[7, 2]].drop(columns="y").assign(site=[float(data.site[7]), 99.0])
    new = new_rows_data(design, load_data(rows).table)
    np.testing.assert_allclose((new["X"][:, 1:] - design.means) @ design.basis, model.data["Z"][[7, 2]], atol=1e-12)
    np.testing.assert_allclose(new["offsets"], model.data["offsets"][[7, 2]], atol=1e-12)
    np.testing.assert_allclose(new["loading"], model.data["loading"][:, [7, 2]])
    assert new["effect_of"].T.tolist() == [model.data["effect_of"][:, 7].tolist(), [11, 12]]
    assert new["term_of"].tolist() == [*[1] * 5, *[2] * 5, 1, 2]
    for column, value, message in (("arm", "top", "`top`, but the fitted rows"), ("sick", 2, "`2`, but the fitted")):
        with pytest.raises(InputError, match=message):
            new_rows_data(design, load_data(rows.assign(**{column: value})).table)


@pytest.mark.parametrize(
    ("formula", "text"), [("y ~ 0", "y ~ 0"), ("y ~ -1", "y ~ 0"), ("y ~ (1 | site) - 1", "y ~ 0 + (1 | site)")]
)
def test_the_intercept_can_be_removed_where_there_is_no_fixed_term(formula, text):
    parsed = parse_formula(formula, load_data(table()).table)
    assert (parsed.has_intercept, parsed.text) == (False, text)


def test_the_notes_say_which_predictors_are_labels():
    data = table().assign(version=["3.1", "3.10"] * 20)
    request = make_request("y ~ x + arm + (1 | version)", {"data": data})
    assert request.prepare(request.load())[2] == [
        "The predictor `arm` is read as 3 labels: `high`, `low` and `mid`.",
        "In `version`, `3.1` and `3.10` are one number, but each is a label of its own.",
    ]


def test_the_trials_of_new_rows_are_read_as_the_fitted_ones_were():
    assert only("k | trials(n) ~ x", family="binomial").design.coding.columns.keys() == {"n", "x"}
