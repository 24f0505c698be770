"""The scheduler and the screening of formulas, with stand-ins for the fits."""

from types import SimpleNamespace

import pytest
from formulas import table

from stancompare.findings import Code
from stancompare.formulas import Quadrature
from stancompare.records import Evidence
from stancompare.request import make_request
from stancompare.run import rounds
from stancompare.run.screening import screened


def kept(square):
    if square == 25:
        raise ValueError(square)
    return square


def squaring(*sizes):
    """Work whose jobs square numbers. It has one round of each size, and returns all the squares."""
    squares = []
    for size in sizes:
        jobs = [rounds.Job(SimpleNamespace(name=str(at)), at, kept) for at in range(size)]
        squares += (yield jobs).values()
    return squares


def test_data_sets_share_rounds_and_one_that_fails_stops_no_other(monkeypatch):
    monkeypatch.setattr(rounds, "MOST_WAITING", 8)
    together = []

    def run(jobs):
        together.append(sorted({label for label, _ in jobs}))
        yield from [(key, job.task**2) for key, job in jobs.items()]

    works = {"two rounds": squaring(2, 0, 3), "no job": squaring(), "fails": squaring(7), "late": squaring(1)}
    results = dict(rounds.scheduled(works.items(), run))
    assert isinstance(results.pop("fails"), ValueError)
    assert results == {"two rounds": [0, 1, 0, 1, 4], "no job": [], "late": [0]}
    assert together == [["fails", "two rounds"], ["late", "two rounds"]]


def screened_with(shift, family="normal", keeps_draws=True):
    """Screen 16 subsets whose fits give the closed form plus `shift`. Also return the names of each round's fits."""
    request = make_request("y ~ x + w + n + k", {"data": table(), "subsets": True, "family": family, "effort": "quick"})
    models, fitted = request.prepare(request.load())[0], []
    audited = models[0].record(models[0].audit())

    def fit(chosen, *_):
        fitted.append([model.name for model in chosen])
        yield from ()
        exact = {model.name: Quadrature(model.design) for model in chosen}
        values = {name: each.evidence()[0] + shift if each.applies else 100 for name, each in exact.items()}
        evidences = {name: Evidence(status="ok", log_evidence=value, mcse=0.01) for name, value in values.items()}
        return {name: audited.model_copy(update={"evidence": evidence}) for name, evidence in evidences.items()}

    ((_, records),) = rounds.scheduled([("", screened(models, request, fit, keeps_draws=keeps_draws))], None)
    return records, fitted


@pytest.mark.parametrize(("shift", "status"), [(0.02, "ok"), (0.1, "unreliable")])
def test_a_fit_that_contradicts_the_closed_form_withholds_all_that_rest_on_it(shift, status):
    records, _ = screened_with(shift)
    assert {record.evidence.status for record in records.values()} == {status}
    assert {record.has(Code.ROUTES_DISAGREE) for record in records.values()} == {status != "ok"}


def test_a_closed_form_is_confirmed_also_where_another_family_leads():
    _, (first, second) = screened_with(0, "normal,student_t")
    assert len(first) == 16 and sum(name.endswith("[normal]") for name in second) == 1 and len(second) == 5


def test_a_group_s_leading_formulas_are_not_fitted_twice_in_the_same_way():
    _, (first, second) = screened_with(0, "student_t", keeps_draws=False)
    assert (len(first), second) == (16, [])
