"""What the user may ask cross-validation to leave out, and what a score may decide. Nothing here is compiled."""

import pandas as pd
import pytest

from stancompare.comparison.pairs import loo_groups
from stancompare.comparison.verdict import verdict
from stancompare.errors import InputError
from stancompare.findings import Code, finding
from stancompare.records import Evidence, Loo, LooDifference, ModelResult, Outcome
from stancompare.request.request import make_request

TABLE = pd.DataFrame({"y": [1.2, None, 0.7, 2.5, 1.9, 0.1], "Site": ["b", "a", None, "a", "c", "b"]})
ARRAYS = {"y": [1.2, 0.3, 0.7], "site": [7, 7, 9], "same": [1, 1, 1]}


def groups(data, models="normal", **options):
    request = make_request(models, {"data": data, **options})
    return [model.groups for model in request.prepare(request.load())[0]]


def test_every_model_gets_the_labels_of_the_rows_that_it_is_fitted_to():
    assert groups(TABLE, ["normal", "y ~ 1"], leave_out="site", drop_missing=True) == [("b", "a", "c", "b")] * 2
    assert groups(ARRAYS, leave_out="site") == [("7", "7", "9")]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (ARRAYS, {"leave_out": "sites"}, "no variable `sites`"),
        (ARRAYS, {"leave_out": "y"}, "whole number"),
        (ARRAYS, {"leave_out": "same"}, "at least two groups"),
        (ARRAYS, {"leave_out": "future"}, "needs --history"),
        (ARRAYS, {"history": 2}, "Give --leave-out future"),
        (ARRAYS, {"leave_out": "site", "folds": 2}, "Give one of them"),
        (ARRAYS, {"folds": 1}, "--folds is 1"),
        (TABLE.drop(1), {"leave_out": "site"}, "`Site` is missing"),
        (TABLE.drop(1), {"leave_out": "town"}, "no column `town`"),
    ],
)
def test_bad_requests_are_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        groups(data, **options)


def scored(status, elpd, findings=()):
    return ModelResult(
        evidence=Evidence(status="unverified"),
        findings=list(findings),
        outcome=Outcome(key="key", names=("y",), size=5, description=""),
        loo=Loo(status=status, elpd=elpd, units="units"),
    )


def test_a_score_that_failed_its_checks_is_compared_with_none():
    models = {"a": scored("ok", -20), "b": scored("approximate", -1), "c": scored("ok", -10)}
    assert loo_groups(models, any_name=False) == [["c", "a"]]
    assert "The score of `b` failed its checks" in verdict(models, [], [], [])[0].text


@pytest.mark.parametrize(("mcse", "words"), [(0.1, "predicts better than"), (3, "not decisive")])
def test_monte_carlo_error_counts_against_a_difference(mcse, words):
    difference = LooDifference(model="b", reference="a", elpd_diff=-5, se=1, mcse=mcse)
    assert words in verdict({"a": scored("ok", -10), "b": scored("ok", -15)}, [], [difference], [])[0].text


def test_the_verdict_names_the_flag_for_forecasts():
    models = {"a": scored("ok", -10, [finding(Code.DEPENDENT_OBSERVATIONS, "", level="note")]), "b": scored("ok", -15)}
    difference = LooDifference(model="b", reference="a", elpd_diff=-5, se=1)
    assert "--leave-out future --history L" in verdict(models, [], [difference], [])[0].text
