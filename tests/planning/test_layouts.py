"""The table at each size, and a model with a simulated outcome in place of the table's."""

import numpy as np
import pandas as pd
import pytest

import stancompare
from stancompare.errors import InputError
from stancompare.formulas import FAMILIES
from stancompare.options import OF_PLAN
from stancompare.request import Layouts, make_request, with_outcome
from tests.formulas import only, table

PAIR, TWO = ["y ~ 1", "y ~ g"], pd.DataFrame({"g": ["A", "B"]})


def layouts(models, data, **options):
    return Layouts(make_request(models, {"data": data, **options}, OF_PLAN))


def cells(table, name):
    return table.labels(table.column(name)).tolist()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        *((f"y{' | trials(n)' * each.takes_trials} ~ x + arm", {"family": name}) for name, each in FAMILIES.items()),
        ("y ~ x + offset(w)", {"prior": "jzs"}),
        ("y ~ x + (x | site)", {"prior": "sigma ~ exponential(1)"}),
        ("normal", {"column": "y"}),
    ],
)
def test_another_outcome_gives_the_model_that_a_run_would_prepare(formula, options):
    family, rng = FAMILIES[options.get("family", "normal")], np.random.default_rng(1)
    most = 1 if family.largest == 1 and not family.takes_trials else 3
    first, second = (rng.integers(0, most + 1, 40) if family.is_discrete else rng.random(40) for _ in "12")
    second = np.where(second == 2, 3, second)  # so that an ordered category is missing
    ours = with_outcome(only(formula, table().assign(y=first), **options), {"y": second.astype(float)})
    theirs = only(formula, table().assign(y=second), **options)
    assert ours.data.keys() == theirs.data.keys() and ours.findings == theirs.findings
    assert all(np.array_equal(ours.data[name], theirs.data[name]) for name in ours.data)
    for field in ("constants", "least_squares", "categories") if ours.design else ():
        assert getattr(ours.design, field) == getattr(theirs.design, field)


@pytest.mark.parametrize(
    ("family", "value", "message"),
    [("lognormal", -1, "must be positive"), ("poisson", 3e9, "two billion"), ("normal", np.inf, "overflowed")],
)
def test_an_outcome_that_a_run_would_refuse_is_refused(family, value, message):
    with pytest.raises(InputError, match=message):
        with_outcome(only("n ~ x", family=family), {"y": np.r_[value, np.arange(1.0, 40)]})


def test_rows_are_repeated_in_order():
    made = layouts(PAIR, pd.DataFrame({"g": list("ABB")}), sizes="7,5")
    assert {size: "".join(cells(each, "g")) for size, each in made.tables.items()} == {5: "ABBAB", 7: "ABBABBA"}


def test_each_new_group_copies_one_of_the_tables_with_new_groups_inside_it():
    frame = pd.DataFrame({"school": list("aabbab"), "room": [1, 2, 3, 4, 1, 3], "item": [1, 2, 1, 2, 3, 3]})
    formulas = ["y ~ (1 | school) + (1 | item)", "y ~ (1 | school) + (1 | item) + (1 | room)"]
    made = layouts(formulas, frame, per="school", sizes=3).tables[3]
    assert pd.factorize(np.array(cells(made, "school")))[0].tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert "".join(cells(made, "room")) == "121343565" and "".join(cells(made, "item")) == "123" * 3


def test_rows_that_would_be_dropped_do_not_count():
    frame = table().assign(x=lambda frame: frame.x.mask(frame.index < 4))
    made = layouts(["y ~ 1", "y ~ x"], frame, drop_missing=True)
    assert [(size, models[0].data["N"]) for size, models in made.models.items()] == [(36, 36)]


def test_a_sorted_table_that_a_size_unbalances_is_pointed_out():
    notes = layouts(PAIR, pd.DataFrame({"g": ["A"] * 20 + ["B"] * 20}), sizes=[60, 80]).notes
    assert [note[:22] for note in notes if "labels" in note] == ["Warning: at size 60, t"]


@pytest.mark.parametrize(
    ("models", "data", "options", "message"),
    [
        (PAIR, TWO, {"sizes": [2, 20]}, "With 2 rows: .* fits every row exactly"),
        (PAIR, pd.DataFrame({"g": list("AAABBBC")}), {"sizes": 6}, "At size 6, `g` has no rows of `C`"),
        (PAIR, TWO, {"sizes": "10,0"}, "positive whole numbers"),
        (PAIR, TWO, {"sizes": 10**12}, "limit is 100,000"),
        (PAIR, TWO, {"sizes": 10, "runs": 10**6}, "limit is 2,000,000"),
        (PAIR, TWO, {"sizes": 10, "threshold": 1}, "--threshold is 1"),
        (PAIR, TWO, {"sizes": 10, "from_pilot": True}, "has no values of `y`"),
        (PAIR, TWO, {"sizes": 10, "per": "subj"}, "`subj`"),
        (PAIR, TWO, {"sizes": 10, "family": "ordinal"}, "each of them occurs"),
        (PAIR, TWO, {"folds": 5}, "no option `folds`"),
        (PAIR[:1], TWO, {"sizes": 10}, "two models"),
        (["y | cens(sick) ~ 1", "y | cens(sick) ~ x"], table(), {}, "cannot be drawn"),
    ],
)
def test_bad_input_is_refused_before_any_work(models, data, options, message, monkeypatch):
    monkeypatch.setattr("stancompare.api.warm_up", lambda: None)
    with pytest.raises(InputError, match=message):
        stancompare.plan(models, data, progress=False, **options)
