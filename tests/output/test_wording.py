"""The verdict, the answers on trust and the methods say what is true of the run."""

import json
import math
import shlex

import pandas as pd
import pytest
from output import variants
from typer.main import get_command

from stancompare import Result, cli, compare
from stancompare.comparison.verdict import verdict
from stancompare.inputs.data import load_data
from stancompare.output import brief, methods, repeat, trust
from stancompare.output.findings import some_of
from stancompare.records import BayesFactor, LooDifference
from stancompare.request.request import make_request


def first_paragraph(result, factor, gap=None):
    factors = [BayesFactor(numerator="student_t", denominator="normal", log_bf=math.log(factor), mcse=0.001)]
    return verdict(result.models, factors, [gap] if gap else [], [])[0].text


@pytest.mark.parametrize(
    ("factor", "words"),
    [
        (1.5, "cannot tell `student_t` and `normal` apart"),
        (2.99, "is 2.99, below 3"),
        (2.999, "is just below 3"),
        (3.01, "favour `student_t` moderately"),
        (20.1, "favour `student_t` strongly"),
        (151, "favour `student_t` very strongly"),
    ],
)
def test_the_strength_of_the_evidence(nb10_result, factor, words):
    assert words in first_paragraph(nb10_result, factor)


@pytest.mark.parametrize(
    ("best", "size", "se", "words"),
    [
        ("student_t", 21, 9, "(LOO) agrees: `student_t` predicts better"),
        ("student_t", 21, 11, "(LOO) leans the same way, but not decisively: `student_t` is ahead"),
        ("student_t", 3, 0.1, "(LOO) leans the same way"),
        ("normal", 21, 9, "(LOO) disagrees: `normal` predicts better"),
        ("normal", 1, 9, "(LOO) leans the other way"),
    ],
)
def test_loo_beside_the_evidence(nb10_result, best, size, se, words):
    (other,) = set(nb10_result.models) - {best}
    gap = LooDifference(model=other, reference=best, elpd_diff=-size, se=se, approximate=False)
    assert words in first_paragraph(nb10_result, 100, gap)


def test_a_lone_survivor_is_not_favoured(nb10_result):
    result = variants.of(nb10_result, nb10_result.models | {"normal": variants.withheld(nb10_result.models["normal"])})
    assert result.verdict[0].startswith("No Bayes factor can be given.")
    assert "`normal` is unverified" in result.verdict[0]
    assert "The marginal likelihood of `normal` is withheld." in trust.answers(result)["Programs"]


def test_evidences_of_different_outcomes_carry_a_warning(nb10_result):
    normal = nb10_result.models["normal"]
    other = normal.model_copy(update={"outcome": normal.outcome.model_copy(update={"key": "other rows"})})
    result = variants.of(nb10_result, nb10_result.models | {"normal": other})
    assert "cannot be compared with each other" in result.verdict[0]
    assert str(result).count("Not all of these") == 2 and "Not all of these" not in str(nb10_result)


def test_an_override_is_owned_up_to(nb10_result):
    trusted = variants.with_evidence(nb10_result.models["normal"], trusted=True)
    result = variants.of(nb10_result, nb10_result.models | {"normal": trusted})
    for text in (result.verdict[0], trust.answers(result)["Programs"]):
        assert "rests on an override" in text
    assert "`normal` was assumed, not shown, to be normalised" in methods.paragraph(result.run, [result])


def test_the_misfit_of_the_normal_to_nb10_is_named(nb10_result):
    text = trust.answers(nb10_result)["Fit"]
    assert text.startswith(
        "`normal` does not reproduce the data's minimum, maximum and kurtosis, and makes poorly calibrated LOO "
        "predictions. For `student_t`, the checks find no misfit in the data's mean"
    )


def test_the_methods_follow_the_run(nb10_result):
    usual = methods.paragraph(nb10_result.run, [nb10_result])
    for words in ("importance resampling", "equal prior probabilities", "twice as wide"):
        assert words in usual

    def plain(model):
        loo = model.loo.model_copy(update={"moment_matched": 0, "refitted": 0, "status": "approximate"})
        sampling = model.sampling.model_copy(update={"source": "existing", "attempts": 1, "weighted_draws": None})
        bridge = model.evidence.estimates["bridge"].model_copy(update={"estimator": "bridge"})
        model = variants.with_evidence(model, estimates={"bridge": bridge})
        return model.model_copy(update={"sampling": sampling, "loo": loo, "priors": []})

    models = {name: plain(model) for name, model in nb10_result.models.items()}
    result = variants.of(nb10_result, models, {"normal": 3, "student_t": 1})
    other = methods.paragraph(result.run, [result])
    for words in ("an existing fit", "bridge sampling", "0.75 for `normal`", "failed its checks"):
        assert words in other
    for words in ("No-U-Turn", "importance resampling", "equal prior", "twice as wide"):
        assert words not in other
    assert ["Meng" in " ".join(methods.references(text)) for text in (usual, other)] == [False, True]


def without(result, *keys):
    """The result as it would be read from a file that lacks these keys."""
    fields = json.loads(result.to_json(), object_hook=lambda part: {k: v for k, v in part.items() if k not in keys})
    return Result.model_validate(fields)


def with_sampling(result, **update):
    models = {
        name: model.model_copy(update={"sampling": model.sampling.model_copy(update=update)})
        for name, model in result.models.items()
    }
    return variants.of(result, models)


def test_the_methods_name_the_estimator_that_was_chosen_beside_chains(nb10_result):
    chained = with_sampling(nb10_result, source="nuts", attempts=1, warmup=1000, weighted_draws=None)
    text = methods.paragraph(chained.run, [chained])
    assert "No-U-Turn" in text and "estimated by importance sampling" in text and "bridge" not in text
    text = methods.paragraph(chained.run, [without(chained, "source", "estimator")])
    assert "No-U-Turn" in text and "bridge sampling (Meng and Wong 1996) or by importance sampling" in text


@pytest.mark.slow
def test_a_fit_by_chains_records_its_source_and_estimator(speeds):
    model = compare("normal", speeds, sampler="nuts", effort="quick", progress=False).models["normal"]
    estimate = model.evidence.estimates["bridge"]
    assert model.sampling.source == "nuts" and f"by {estimate.estimator} sampling" in estimate.note
    assert model.posterior["posterior"].sizes["chain"] == 4


@pytest.mark.parametrize("unsaved", [(), ("source", "estimator")])
def test_chains_that_were_set_aside_are_not_the_source_of_the_draws(nb10_result, unsaved):
    corrected = without(with_sampling(nb10_result, attempts=1, warmup=1000), *unsaved)
    text = methods.paragraph(corrected.run, [corrected])
    assert "importance resampling" in text and "No-U-Turn" not in text and "bridge" not in text


def test_an_outcome_is_named_whole_whatever_its_name(nb10_result):
    model, name = nb10_result.models["normal"], "weight, as read"
    outcome = model.outcome.model_copy(
        update={"names": (name,), "description": f"100 values of `{name}`, as a density"}
    )
    result = variants.of(nb10_result, {"normal": model.model_copy(update={"outcome": outcome})})
    result = result.model_copy(update={"run": result.run.model_copy(update={"data": "w.csv"})})
    assert brief.about(result) == f"w.csv: 100 values of `{name}`"


def test_models_with_one_misfit_share_a_sentence(nb10_result):
    result = variants.of(nb10_result, dict.fromkeys(["a", "b"], nb10_result.models["normal"]))
    assert trust.answers(result)["Fit"].startswith(
        "`a` and `b` do not reproduce the data's minimum, maximum and kurtosis, and make poorly calibrated"
    )


def test_the_command_that_repeats_a_run_asks_for_the_same(nb10_result):
    options = {
        "column": "it's weight",
        "drop_missing": True,
        "constants": {"scale": 2.5, "alpha": [[1, 2], [3, 4]]},
        "fill": {"X": ["age", "body height"], "y": "score"},
        "vary": {"scale": [1, 0.123456789]},
        "model_prior": "occam",
        "average": ["mu", "sigma"],
        "seed": 7,
        "effort": "quick",
    }
    asked = make_request(None, options)
    run = nb10_result.run.model_copy(update={"options": asked.options(), "settings": asked.settings, "trust": ["a b"]})
    files = {"normal": "normal", "student_t": "student_t.stan", "a b": "a b.stan"}
    models = {name: nb10_result.models["normal"].model_copy(update={"file": file}) for name, file in files.items()}
    words = shlex.split(repeat.command(run, models).replace("\\\n", ""))
    flags = get_command(cli.app).commands["run"].make_context("run", words[2:]).params
    again = make_request(flags["models"], cli._options(flags))
    assert again.models == ["normal", "student_t.stan", "a b.stan"]
    assert (again.options(), again.settings, again.declared.trust) == (asked.options(), asked.settings, ("a b",))


@pytest.mark.parametrize(
    ("name", "file", "argument"),
    [
        ("model", "model.stan", "model.stan"),
        ("wide", "model.stan", "wide=model.stan"),
        ("student_t", "student_t", "student_t"),
        ("t", "student_t", "t=student_t"),
        ("student_t", "student_t.stan", "student_t.stan"),
        ("student_t", None, "student_t"),
    ],
)
def test_the_command_names_a_model_unless_its_file_does(nb10_result, name, file, argument):
    model = nb10_result.models["student_t"].model_copy(update={"file": file})
    assert repeat.command(nb10_result.run, {name: model}).split()[2] == argument


def test_the_verdict_gives_shared_quantities_whatever_the_programs(nb10_result):
    models = {name: model.model_copy(update={"prior": None}) for name, model in nb10_result.models.items()}
    assert variants.of(nb10_result, models).verdict[1].startswith("The posterior mean of `mu` is 404.")


def test_a_field_says_whether_the_influential_rows_are_those_of_a_file(nb10_result):
    def estimates(is_by_table_row):
        update = {"is_by_table_row": is_by_table_row}
        models = nb10_result.models.items()
        marked = {name: model.model_copy(update={"loo": model.loo.model_copy(update=update)}) for name, model in models}
        return variants.of(nb10_result, marked).verdict[-1]

    assert estimates(True) == estimates(False).removesuffix(".") + " of the file."
    for data, expected in ((pd.DataFrame({"y": [1.0, 2, 4]}), True), ({"y": [1.0, 2, 4], "N": 3}, False)):
        assert load_data(data).sample("y").is_of_table == expected


def test_a_name_does_not_make_a_program_a_formula(nb10_result):
    models = dict(zip(["a ~ b", "c ~ d"], nb10_result.models.values(), strict=True))
    assert some_of(list(models), models) == "`a ~ b` and `c ~ d`"
