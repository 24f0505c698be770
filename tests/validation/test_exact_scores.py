"""Every scheme of cross-validation, against scores that are known by quadrature."""

import numpy as np
import pandas as pd
import pytest
from held_out import HIERARCHY, ceiling, counts, formula, hierarchy, location, series, step

import stancompare
from stancompare.output import methods

pytestmark = pytest.mark.slow

SINGLE = np.arange(1, 15)
GROUPS = np.array([3, 1, 1, 2, 3, 4, 4, 4, 5, 5, 6, 2, 2, 7, 7, 7])
FUTURE = {"leave_out": "future", "history": 8}


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture
def scored(stan_file):
    def run(case, more_data=(), program=None, effort="quick", **options):
        path, data = stan_file(program or case.program), case.data | dict(more_data)
        return stancompare.compare(path, data, effort=effort, progress=False, **options).models["model"]

    return run


def assert_right(model, exact):
    terms = model.posterior["loo"]
    assert (model.loo.status, model.loo.mcse < 0.3) == ("ok", True)
    assert model.loo.elpd == pytest.approx(exact.sum(), abs=4 * model.loo.mcse + 0.01)
    assert (np.abs(terms["elpd"] - exact) < 5 * terms["mcse"] + 0.01).all()


def messages(model):
    return " ".join(finding.message for finding in model.findings)


@pytest.mark.parametrize("form", [{"se": 0.2, "centred": 1}, {"se": 0.5}, {"se": 0.4, "centred": 1, "walk": 1}])
def test_a_latent_value_for_each_observation_is_integrated_out(scored, rng, form):
    case = hierarchy(rng, SINGLE, **form)
    model = scored(case)
    assert model.loo.integrated > 7
    assert_right(model, case.terms(SINGLE))


def test_latent_values_need_not_be_normal(scored, rng):
    case = counts(rng, 14, trials=20, nu=4.0)
    assert_right(scored(case), case.terms(SINGLE))


def test_a_mode_that_one_observation_holds_down_carries_its_term(scored):
    case = location([0.2, -0.1, 0.1, -12.1, -11.8], 0.1)
    assert_right(scored(case), case.terms(np.arange(5)))


@pytest.mark.parametrize("form", [{}, {"centred": 1, "slopes": 1}])
def test_whole_groups_are_left_out_by_an_array_that_the_program_does_not_declare(scored, rng, form):
    case = hierarchy(rng, GROUPS, **form)
    model = scored(case, {"site": 10 * GROUPS}, leave_out="site")
    assert_right(model, case.terms(GROUPS))
    assert (model.loo.scheme, model.loo.group_effects) == ("group", None)
    assert model.posterior["loo"]["label"].to_numpy()[:2].tolist() == ["site 30", "site 10"]


@pytest.mark.parametrize("options", [{}, FUTURE | {"history": 3}])
def test_the_posterior_spreads_once_the_value_that_bounds_it_is_left_out(scored, options):
    case = ceiling(np.array([0.4, 1.9, 1.1, 2.2, 0.7, 3.4, 1.5]))
    assert_right(scored(case, effort="standard", **options), case.future(3) if options else case.terms(np.arange(7)))


@pytest.mark.parametrize("form", [{}, {"latent": 0.2}, {"latent": 1.0}, {"steep": True}])
def test_a_step_passes_the_observation_next_to_it_once_that_is_left_out(scored, rng, form):
    case = step(rng, **form)
    assert_right(scored(case), case.terms(np.arange(20)))


def test_a_step_passes_a_whole_group(scored, rng):
    case, groups = step(rng), np.arange(20) // 2
    assert_right(scored(case, {"site": groups}, leave_out="site"), case.terms(groups))


def test_folds(scored, rng):
    case = hierarchy(rng, GROUPS)
    model = scored(case, folds=3)
    folds = model.posterior["observations"]["term"].to_numpy()
    assert sorted(np.bincount(folds)) == [5, 5, 6]
    assert_right(model, case.terms(folds))


def test_the_future_of_a_series(scored, rng):
    case = series(rng, 40)
    model = scored(case, **FUTURE)
    assert_right(model, case.future(8))
    assert model.loo.refitted < 8
    assert model.posterior["loo"]["label"].to_numpy()[0] == "y[9]"
    assert "dependent-observations" not in [finding.code for finding in model.findings]


def test_the_future_of_a_state_space_model(scored, rng):
    case = hierarchy(rng, SINGLE, se=0.5, walk=1)
    assert_right(scored(case, **FUTURE), case.future(8))


@pytest.mark.parametrize("options", [{}, {"leave_out": "effect"}, {"folds": 3}, FUTURE | {"history": 12}])
def test_a_formula_keeps_the_prior_that_it_made_from_all_rows(rng, options):
    case = formula(rng, GROUPS)
    result = stancompare.compare(
        f"model={case.program}", pd.DataFrame(case.data), effort="quick", progress=False, **options
    )
    model = result.models["model"]
    units = model.posterior["observations"]["term"].to_numpy() if options else np.arange(len(GROUPS))
    assert_right(model, case.future(12) if "history" in options else case.terms(units))
    assert model.loo.group_effects == (None if "leave_out" in options else "effect")
    if not options:
        assert "give --leave-out effect" in " ".join(result.details().split())
    assert "stays as it was made from all the data" in methods.paragraph(result.run, [result])


@pytest.mark.parametrize(
    ("more_data", "options", "reason"),
    [
        ({"backwards": 1}, FUTURE, "depends on a later row"),
        ({}, FUTURE | {"history": 12}, "none of the 12 rows"),
        ({}, {"folds": 13}, "fewer than the folds"),
        ({"site": [1, 2, 3]}, {"leave_out": "site"}, "`site` has 3 values, and the outcome 12"),
    ],
)
def test_a_question_that_the_data_cannot_answer_gets_no_score(scored, rng, more_data, options, reason):
    model = scored(series(rng, 12), more_data, **options)
    assert (model.evidence.status, model.loo.elpd) == ("ok", None)
    assert reason in messages(model)


@pytest.mark.parametrize(("factor", "status"), [(1.0, "ok"), (2.0, "unavailable")])
def test_a_log_lik_that_the_user_integrated_must_agree(scored, rng, factor, status):
    program = HIERARCHY.replace("int walk;", "int walk; real factor;") + (
        "generated quantities { vector[N] log_lik; "
        "for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | a + b * x[n], hypot(se[n], factor * tau)); }"
    )
    case = hierarchy(rng, SINGLE, se=0.5)
    model = scored(case, {"factor": factor}, program)
    assert model.loo.status == status
    if status == "ok":
        assert_right(model, case.terms(SINGLE))


def test_the_results_say_which_question_was_answered(stan_file, rng):
    case = hierarchy(rng, GROUPS)
    paths = [stan_file(HIERARCHY, name) for name in ("groups", "pooled")]
    pooled = {"pooled": {"constants": {"J": 1, "effect": [1] * len(GROUPS)}}}

    def compared(**options):
        data = case.data | {"site": GROUPS}
        return stancompare.compare(paths, data, per_model=pooled, effort="quick", progress=False, **options)

    assert "to score new groups, give --leave-out effect." in compared().verdict[0]
    result = compared(leave_out="site")
    assert len(result.loo_differences) == 1 and result.stacking
    for text in (result.verdict[0], methods.paragraph(result.run, [result])):
        assert "eave-one-group-out" in text and "a whole new group of `site`" in text and "--leave-out" not in text
    assert result.influential[0].label.startswith("site ")
    axes = result.figure("loo_differences").axes[0]
    assert axes.get_xlabel().startswith("group of site")
    assert [tick.get_text() for tick in axes.get_xticklabels()] == list("3124567")
