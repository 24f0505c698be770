"""The built-in models against values from quadrature."""

import numpy as np
import pytest

import stancompare

EXACT = {
    ("nb10", "default"): (-334.3476, -317.2301),
    ("nb10", "likelihood-interval"): (-330.3890, -312.1273),
    ("speeds", "default"): (-18.6864, -18.7092),
    ("speeds", "likelihood-interval"): (-18.5067, -18.6461),
}


def compare(values, **options):
    return stancompare.compare(data=values, **{"seed": 1, "progress": False} | options)


@pytest.mark.parametrize(("data", "prior"), EXACT)
def test_evidence(request, data, prior):
    result = compare(request.getfixturevalue(data), prior=prior)
    for name, exact in zip(("normal", "student_t"), EXACT[data, prior], strict=True):
        evidence = result.models[name].evidence
        assert evidence.mcse <= 0.005
        assert evidence.log_evidence == pytest.approx(exact, abs=4 * evidence.mcse + 0.0005)
    if data == "speeds":
        estimate = result.models["student_t"].evidence.estimates["laplace_mle"]
        assert estimate.log_evidence is None
        assert "`nu`" in estimate.note
        assert "No Laplace MLE or BIC for `student_t`" in str(result)
        assert "cannot tell" in result.verdict[0]
        assert ("interval-limit" in str(result)) == (prior == "likelihood-interval")


def test_drapers_approximations_on_nb10(nb10_result):
    for name, laplace, bic in (("normal", -330.410637, -332.665362), ("student_t", -312.266393, -314.995688)):
        estimates = nb10_result.models[name].evidence.estimates
        assert estimates["laplace_mle"].log_evidence == pytest.approx(laplace, abs=2e-5)
        assert estimates["bic"].log_evidence == pytest.approx(bic, abs=2e-5)


def test_the_verdict_on_nb10(nb10_result):
    assert "favour `student_t` very strongly" in nb10_result.verdict[0]
    assert "LOO agrees" in nb10_result.verdict[0]
    assert {one.value for one in nb10_result.influential[:2]} == {437, 375}
    assert nb10_result.models["normal"].parameters["mu"].mean == pytest.approx(404.59, abs=0.06)
    assert nb10_result.models["student_t"].loo.elpd == pytest.approx(-311.5574, abs=0.25)


@pytest.mark.parametrize("prior", ["default", "likelihood-interval"])
@pytest.mark.parametrize(("factor", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e9)])
def test_units_do_not_move_the_bayes_factor(nb10, prior, factor, offset):
    found = compare(nb10 * factor + offset, prior=prior).bayes_factor("student_t", "normal")
    normal, student_t = EXACT["nb10", prior]
    assert found.log_bf == pytest.approx(student_t - normal, abs=4 * found.mcse + 0.0001)


def test_the_same_seed_gives_the_same_numbers_on_any_number_of_cores(nb10_result):
    again = stancompare.compare(example="nb10", seed=1, cores=1, progress=False)
    assert (again.bayes_factors, again.loo_differences) == (nb10_result.bayes_factors, nb10_result.loo_differences)
    other = stancompare.compare(example="nb10", seed=2, progress=False)
    assert other.bayes_factors != nb10_result.bayes_factors


@pytest.mark.parametrize("prior", ["default", "likelihood-interval"])
def test_the_t_evidence_is_withheld_where_half_the_values_are_equal(prior):
    result = compare([1, 1, 1, 2.5, 4, 7], prior=prior)
    assert result.models["normal"].evidence.status == "ok"
    assert (result.bayes_factors, result.probabilities) == ([], None)
    with pytest.raises(stancompare.Withheld, match="3 of the 6 values"):
        result.bayes_factor("normal", "student_t")


def test_the_fitted_density_integrates_to_one(nb10_result):
    fitted = nb10_result.models["normal"].posterior["fitted"]
    assert np.trapezoid(fitted["density"], fitted["x"]) == pytest.approx(1, abs=0.002)


def test_arviz_accepts_the_posterior(nb10_result):
    import arviz_stats

    model = nb10_result.models["student_t"]
    # Plain PSIS has a Monte Carlo error of about 0.05 here.
    assert arviz_stats.loo(model.posterior).elpd == pytest.approx(-311.5574, abs=0.25)
    assert arviz_stats.summary(model.posterior, var_names=["nu"]).shape[0] == 1
