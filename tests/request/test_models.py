"""How models are named, and what tells two of them apart."""

import pickle
from dataclasses import fields, replace

import conjugate
import numpy as np
import pytest

import stancompare
from stancompare.inputs.data import load_data
from stancompare.request.prepare import Declared, prepare

PROGRAM = "data { int N; vector[N] y; }"


def prepared(*named, prior=None, values=(1.0, 2.5, 4.0)):
    return prepare(named, load_data(np.array(values)), column=None, prior=prior, declared=Declared())[0]


@pytest.mark.slow
def test_one_program_is_listed_twice_with_other_constants(known_sigma, speeds):
    path, widths = known_sigma(), {"narrow": 2.0, "wide": 50.0}
    per_model = {name: {"constants": {"prior_sd": width}} for name, width in widths.items()}
    named = [f"{name}={path}" for name in widths]
    result = stancompare.compare(named, conjugate.data(speeds), per_model=per_model, effort="quick", progress=False)
    factor = result.bayes_factor("narrow", "wide")
    exact = conjugate.evidence(speeds, prior_sd=2.0) - conjugate.evidence(speeds, prior_sd=50.0)
    assert factor.log_bf == pytest.approx(exact, abs=4 * factor.mcse + 1e-4)
    assert [model.file for model in result.models.values()] == ["model.stan", "model.stan"]


def test_a_renamed_built_in_is_the_same_model():
    plain, renamed = prepared("student_t", "t=student_t")
    assert (renamed.name, renamed.file) == ("t", "student_t")
    assert replace(renamed, name="student_t").checksum == plain.checksum


def test_a_file_whose_name_holds_an_equals_sign(stan_file, monkeypatch):
    path = stan_file(PROGRAM, "sd=2")
    monkeypatch.chdir(path.parent)
    for named, name in [(path, "sd=2"), ("sd=2.stan", "sd=2"), ("./sd=2.stan", "sd=2"), ("a=sd=2.stan", "a")]:
        assert [(model.name, model.file) for model in prepared(named)] == [(name, "sd=2.stan")]


def test_two_models_of_one_name_are_refused():
    with pytest.raises(stancompare.InputError, match="Two models would be called `normal`"):
        prepared("normal", "normal=student_t")


def test_the_checksum_covers_every_field():
    (model,) = prepared("student_t", prior="likelihood-interval")
    assert pickle.loads(pickle.dumps(model)).checksum == model.checksum
    for field in fields(model):
        assert replace(model, **{field.name: "other"}).checksum != model.checksum, field.name


def test_the_checksum_sees_the_last_digit_in_the_middle_of_long_data(stan_file):
    path, values = stan_file(PROGRAM), np.arange(5000.0)
    changed = np.where(values == 2500, np.nextafter(2500, 0), values)
    assert prepared(path, values=values)[0].checksum != prepared(path, values=changed)[0].checksum
