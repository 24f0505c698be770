"""ArviZ's own LOO stands beside the score, and changes nothing else."""

import warnings

import arviz_stats
import conjugate
import numpy as np
import pytest
from formulas import table
from output import variants
from scipy import stats

import stancompare
from stancompare.arrays import Arrays
from stancompare.output import report
from stancompare.output.tables import evidence
from stancompare.records import Evidence, Loo, ModelResult, Sampling
from stancompare.run import cross_check
from stancompare.run.tasks import JobResult

TITLE = "Cross-check by ArviZ's LOO"


def compare(*arguments, **options):
    return stancompare.compare(*arguments, progress=False, **options)


def checked(log_lik, **loo):
    """Cross-check a made-up job whose own terms are all 0."""
    draws, count = log_lik.shape
    zeros = dict.fromkeys(["attempts", "warmup", "adapt_delta", "divergences", "treedepth_hits", "seconds"], 0)
    sizes = {"chains": 1, "draws": draws, "min_ess_bulk": draws, "min_ess_tail": draws}
    sampling = Sampling(ok=True, source="importance", max_rhat=None, **zeros, **sizes)
    record = ModelResult(
        evidence=Evidence(status="ok"), findings=[], sampling=sampling, loo=Loo(**{"status": "ok"} | loo)
    )
    terms = {"elpd": np.zeros(count), "method": np.full(count, "psis")}
    return cross_check.cross_checked(
        JobResult(record, Arrays({"log_likelihood": {"y": log_lik[None]}}, {"loo": terms}))
    )


def test_constant_flat_and_tied_terms_are_all_scored():
    mu = np.random.default_rng(0).normal(0, 0.1, 4000)
    usual, step = stats.norm(mu).logpdf(1), np.log(np.where(mu > 0, 0.2, 0.6))
    done = checked(np.column_stack([usual, np.full(4000, -2.0), step, usual]))
    exact = -np.log(np.exp(-usual).mean()), -2, -np.log(np.exp(-step).mean())
    np.testing.assert_allclose(done.arrays.tables["loo"]["arviz_elpd"], [*exact, exact[0]], atol=1e-3)
    assert done.record.loo.arviz.high_pareto_k == 0 and done.record.loo.arviz.max_pareto_k < 0.5


def test_an_infinite_log_likelihood_gives_a_note_and_no_number():
    log_lik = np.random.default_rng(0).normal(size=(4000, 2))
    log_lik[5, 1] = -np.inf
    record = checked(log_lik).record
    assert record.loo.arviz is None and "not finite" in record.findings[0].message


def test_a_score_that_failed_its_checks_gets_no_figure_from_arviz():
    assert checked(np.random.default_rng(0).normal(size=(4000, 2)), status="approximate").record.loo.arviz is None


def test_the_figures_are_those_of_arviz_on_the_saved_draws(nb10_result):
    for model in nb10_result.models.values():
        with warnings.catch_warnings(action="ignore"):
            loo = arviz_stats.loo(model.posterior, pointwise=True, reff=model.sampling.min_ess_bulk / 4000)
        ours = model.loo.arviz
        assert (ours.elpd, ours.max_pareto_k) == pytest.approx((loo.elpd, loo.pareto_k.max().item()))
        assert ours.se == pytest.approx(loo.se, rel=0.01)
        assert ours.high_pareto_k == np.sum(loo.pareto_k > 0.7)
        assert sum(ours.excess.values()) == pytest.approx(ours.elpd - model.loo.elpd)


def test_it_follows_the_bayes_factor_in_every_output(nb10_result, tmp_path):
    for text in (str(nb10_result), nb10_result.details(), str(variants.six(nb10_result))):
        assert text.split("elpd difference\n")[1].split("\n\n")[1].startswith(TITLE)
    text = report.document(nb10_result, tmp_path).replace("\\", "")
    assert text.index("Each model against") < text.index(TITLE) < text.index("How far it can be trusted")


def with_arviz(result, **update):
    model = result.models["normal"]
    loo = model.loo.model_copy(update={"arviz": model.loo.arviz.model_copy(update=update), "integrated": 7})
    return variants.of(result, result.models | {"normal": model.model_copy(update={"loo": loo})})


@pytest.mark.parametrize(
    ("excess", "words"),
    [
        ({"psis": 0.01, "refit": 0.8}, "is 0.81 higher, mainly in 2 terms that stancompare refitted."),
        ({"psis": -0.3, "integrated": 5}, "is 4.70 higher, mainly in 7 terms whose latent values"),
        ({"psis": -0.3}, "is 0.30 lower, mainly in reweighted terms"),
        ({"psis": 0.02}, ""),
    ],
)
def test_a_difference_is_explained(nb10_result, excess, words):
    notes = [note for note in evidence.arviz(with_arviz(nb10_result, excess=excess)).notes if "`normal`" in note]
    assert [words in note for note in notes] == [True] * bool(words)


def test_it_enters_no_verdict(nb10_result):
    usual, wild = with_arviz(nb10_result), with_arviz(nb10_result, elpd=0)
    assert (wild.verdict, wild.loo_differences, wild.stacking) == (usual.verdict, usual.loo_differences, usual.stacking)


@pytest.mark.slow
def test_workers_and_a_resumed_run_give_the_same_figures(nb10_result, monkeypatch, tmp_path):
    monkeypatch.setattr(cross_check, "WORTH_AN_IMPORT", 0)
    monkeypatch.setattr(cross_check, "load_arviz", lambda: pytest.fail("The workers should call ArviZ."))
    for _ in range(2):
        result = compare(example="nb10", out=tmp_path)
        assert result.table("arviz").equals(nb10_result.table("arviz"))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"effort": "quick"}, {"folds": 5}])
def test_it_is_left_out_of_a_quick_run_and_of_another_question(known_sigma, speeds, options):
    result = compare(known_sigma(), conjugate.data(speeds), **options)
    assert result.models["model"].loo.status == "ok" and result.models["model"].loo.arviz is None
    assert "ArviZ" not in result.details()


@pytest.mark.slow
def test_it_has_the_jacobian_of_a_transformed_outcome():
    result = compare(["y ~ x", "log(y) ~ x"], table().assign(y=lambda rows: 100 * rows.y))
    for model in result.models.values():
        assert (model.loo.arviz.elpd, model.loo.arviz.se) == pytest.approx((model.loo.elpd, model.loo.se), abs=0.3)


@pytest.mark.slow
def test_each_group_has_it_at_standard_effort():
    result = compare("normal", table(30)[["x", "arm"]], column="x", by="arm", effort="standard")
    for group in result.groups.values():
        assert group.models["normal"].loo.arviz.elpd == pytest.approx(group.models["normal"].loo.elpd, abs=1)
