"""ArviZ's functions take our DataTree, and give the closed forms of a conjugate model."""

import contextlib
import warnings

import arviz_stats
import conjugate
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import stancompare

# With Matplotlib 3.11, arviz-plots 0.8 needs this module imported, and colours given by name.
with contextlib.suppress(ImportError), warnings.catch_warnings(action="ignore"):
    import matplotlib.style.core  # noqa: F401
import arviz_plots


@pytest.fixture(scope="module", params=[20, 600])
def fitted(request, known_sigma, tmp_path_factory):
    y = np.random.default_rng(1).normal(18, 5, request.param)
    folder = tmp_path_factory.mktemp("results")
    stancompare.compare(known_sigma(), conjugate.data(y), progress=False).save(folder)
    return y, stancompare.load(folder).models["model"].posterior


@pytest.mark.slow
def test_loo_predictions(fitted):
    y, tree = fitted
    means, variances = np.array([conjugate.posterior(np.delete(y, at)) for at in range(len(y))]).T
    exact = stats.norm(means, np.sqrt(25 + variances)).cdf(y)
    np.testing.assert_allclose(arviz_stats.loo_pit(tree)["y"], exact, atol=0.04)
    rmse = arviz_stats.loo_metrics(tree, round_to=4).mean
    assert rmse == pytest.approx(np.sqrt(np.mean((y - means) ** 2)), rel=0.02)


@pytest.mark.slow
def test_the_prior_and_its_density(fitted):
    _, tree = fitted
    assert stats.kstest(tree["prior"]["mu"].to_numpy().ravel(), stats.norm(20, 5).cdf).pvalue > 0.001
    np.testing.assert_allclose(tree["log_prior"]["log_prior"], stats.norm(20, 5).logpdf(tree["posterior"]["mu"]))
    sensitivity = arviz_stats.psense_summary(tree).loc["mu"]
    assert sensitivity["prior"] < 0.05 < sensitivity["likelihood"]


def test_the_prior_density_has_no_jacobian(nb10_result):
    # NB10's priors are uniform between bounds.
    tree = nb10_result.models["student_t"].posterior
    assert np.ptp(tree["log_prior"]["log_prior"].to_numpy()) < 1e-8


@pytest.mark.parametrize(("name", "title"), [("plot_loo_pit", "weight"), ("plot_prior_posterior", "nu")])
def test_the_plots(nb10_result, name, title):
    with plt.rc_context({"axes.prop_cycle": plt.cycler(color=["blue", "red"])}):
        plot = getattr(arviz_plots, name)(nb10_result.models["student_t"].posterior, backend="matplotlib")
    figure = plot.viz["figure"].item()
    assert title in [axes.get_title() for axes in figure.axes if axes.has_data()]
    plt.close(figure)


def test_resampled_draws_have_no_rhat(nb10_result, tmp_path):
    nb10_result.save(tmp_path)
    tree = stancompare.load(tmp_path).models["student_t"].posterior
    assert {node.sizes["chain"] for node in tree.children.values() if "chain" in node.sizes} == {1}
    assert np.isnan(arviz_stats.rhat(tree)["nu"]) and np.isnan(float(arviz_stats.summary(tree).loc["nu", "r_hat"]))
    assert "importance sampling" in tree["posterior"].attrs["origin"]
