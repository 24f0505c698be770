import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stancompare import InputError
from stancompare.inputs.constants import parse_constant
from stancompare.request.comparison_file import read_comparison


@pytest.fixture
def written(tmp_path):
    def read(text):
        (tmp_path / "comparison.toml").write_text(text, encoding="utf-8")
        return read_comparison(tmp_path / "comparison.toml")

    return read


def test_only_what_is_set_comes_back_with_paths_beside_the_file(written, tmp_path):
    options = written("""\ufeff
        models = ["normal", "stan/a.stan"]
        data = "d.csv"
        outcome = "y"
        out = "results"
        seed = 3
        target_mcse = 1
        model_prior = {normal = 1, a = 0.5}
        vary = {scale = [1, 2.5]}
        [constants]
        scale = 2
        [model.a]
        data = "a.json"
        constants = {k = [1, 2]}
        [model.normal]
        fit = "fits/n.nc"
    """)
    assert options == {
        "models": ["normal", tmp_path / "stan/a.stan"],
        "data": tmp_path / "d.csv",
        "outcome": ["y"],
        "out": tmp_path / "results",
        "seed": 3,
        "target_mcse": 1,
        "model_prior": {"normal": 1, "a": 0.5},
        "vary": {"scale": [1, 2.5]},
        "constants": {"scale": 2},
        "per_model": {"a": {"data": tmp_path / "a.json", "constants": {"k": [1, 2]}}},
        "fits": {"normal": tmp_path / "fits/n.nc"},
    }
    assert written("") == {}


def test_a_named_program_is_found_beside_the_file(written, tmp_path):
    models = written('models = ["wide=a.stan", "t=student_t", "v1.2=normal"]')["models"]
    assert models == [f"wide={tmp_path / 'a.stan'}", "t=student_t", "v1.2=normal"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('colum = "y"', "unknown key `colum`. Did you mean `column`"),
        ("drop-missing = true", "Did you mean `drop_missing`"),
        ("iter_sampling = 500", "Did you mean `draws`"),
        ('[model.a]\nfits = "f"', r"in \[model.a\]. Did you mean `fit`"),
        ("[model.a]\nseed = 1", "move it above"),
        ("[constants]\ns = 1\nseed = 1", "move it above"),
        ("[settings]\nseed = 1", "Write `seed` at the top"),
        ('model = "a.stan"', "`models`"),
        ('[models.a]\ndata = "d.csv"', r"\[model.NAME\]"),
        ('seed = "one"', "`seed` has `one`. It should be a valid integer"),
        ("chains = 1", "greater than or equal to 2"),
        ('model_prior = "flat"', '"equal", "occam" or a table'),
        ('constants = {s = "wide"}', "The constant `s` is `wide`"),
        ("data = d.csv", "not valid TOML.*line 1"),
    ],
)
def test_a_mistake_is_named(written, text, message):
    with pytest.raises(InputError, match=message):
        written(text)


@pytest.mark.parametrize(
    ("value", "message"),
    [("[" * depth + "]" * depth, "nested") for depth in (40, 100_000)]
    + [("9" * digits, "beyond 1e308") for digits in (400, 5000)],
    ids=range(4),
)
def test_values_that_are_too_deep_or_too_large(written, value, message):
    for text in (f"seed = {value}", f"[constants]\ns = {value}", f"[vary]\ns = [{value}]"):
        with pytest.raises(InputError, match=message):
            written(text)
    with pytest.raises(InputError, match=message):
        parse_constant(f"s={value}")


numbers = st.integers(-(2**31), 2**31) | st.floats(allow_nan=False)


@given(numbers | st.lists(numbers, max_size=3) | st.lists(st.lists(numbers, min_size=2, max_size=2), max_size=2))
def test_a_constant_is_read_back(value):
    assert parse_constant(f"a_1 = {json.dumps(value)}") == ("a_1", value)


@pytest.mark.parametrize("text", ["s", "=1", "s=", "s=2,5", "s=wide", "s=nan", "s=null", 's="1"', "s=[[1],[1,2]]"])
def test_a_bad_constant(text):
    with pytest.raises(InputError, match=r"such as (prior_scale=)?2\.5"):
        parse_constant(text)
