import numpy as np
import pytest
from evidence.fits import Y, fitted, location_scale, parts
from scipy import special, stats

CONSTANT = -1.5
"""What parts.stan adds to its density."""


either_route = pytest.mark.parametrize("settings", [{"sampler": "auto"}, {"sampler": "nuts"}], ids=["auto", "nuts"])


def assert_right(fit, exact, largest_error=0.005):
    assert fit.reliable, fit.findings
    assert fit.bridge.mcse <= largest_error
    assert abs(fit.bridge.log_evidence - exact) <= 4 * fit.bridge.mcse


def codes(fit):
    return {finding.code: finding.level for finding in fit.findings}


@pytest.fixture
def exact(in_worker):
    """The evidence of location_scale.stan in unit scale, with the random number of its transformed data."""
    at_origin = in_worker(fitted, location_scale(), {"sampler": "auto"})[1]
    noise = at_origin - stats.invgamma.logpdf(1, 3, scale=2) - stats.norm.logpdf(0, 0, 2) - stats.norm.logpdf(Y).sum()
    return noise + stats.multivariate_t.logpdf(Y, shape=2 / 3 * (np.eye(len(Y)) + 4), df=6)


@pytest.mark.parametrize(("centre", "unit"), [(0, 1), (0, 1e-6), (0, 1e6), (1e9, 1), (0, 1e-12)])
@either_route
def test_evidence_is_right_in_any_units(in_worker, exact, centre, unit, settings):
    fit, _ = in_worker(fitted, location_scale(centre, unit), settings)
    assert_right(fit, exact - len(Y) * np.log(unit))
    assert fit.laplace.log_evidence == pytest.approx(fit.bridge.log_evidence, abs=0.15)


@either_route
def test_threads_do_not_change_the_numbers(in_worker, settings):
    single, double = (in_worker(fitted, parts(signs=1), settings, None, threads)[0] for threads in (1, 2))
    assert np.array_equal(single.draws, double.draws)
    assert (single.bridge.log_evidence, single.bridge.mcse) == (double.bridge.log_evidence, double.bridge.mcse)


def test_too_few_draws_are_made_up(in_worker, exact):
    fit, _ = in_worker(fitted, location_scale(), {"draws": 100})
    assert_right(fit, exact)
    assert fit.draws.shape[:2] == (4, 100)
    assert codes(fit) == {"corrected-draws": "note"}


def test_an_easy_posterior_needs_no_chains_unless_they_are_asked_for(in_worker):
    auto, nuts = (in_worker(fitted, location_scale(), {"sampler": sampler})[0] for sampler in ("auto", "nuts"))
    assert (auto.sampling.attempts, auto.sampling.max_rhat, list(auto.stats)) == (0, None, ["lp"])
    assert (nuts.sampling.attempts, nuts.sampling.weighted_draws, nuts.stats["lp"].shape) == (1, None, (4, 1000))
    assert auto.draws.mean(axis=(0, 1)) == pytest.approx(nuts.draws.mean(axis=(0, 1)), abs=0.04)


def test_a_target_is_reached_or_said_to_be_missed(in_worker, exact):
    reached, _ = in_worker(fitted, location_scale(), {"target_mcse": 5e-5})
    assert_right(reached, exact, 5e-5)
    assert "was reached by" in reached.bridge.note
    missed, _ = in_worker(fitted, location_scale(), {"target_mcse": 1e-9})
    assert_right(missed, exact)
    assert codes(missed)["target-missed"] == "note"


def test_no_parameters(in_worker):
    fit, _ = in_worker(fitted, parts())
    assert (fit.bridge.log_evidence, fit.bridge.mcse, fit.sampling) == (CONSTANT, 0, None)
    assert fit.draws.shape == (4, 1000, 0)


@either_route
def test_unit_vector(in_worker, settings):
    fit, _ = in_worker(fitted, parts(directions=1), settings, {"unit_vectors": [slice(0, 3)]})
    assert_right(fit, CONSTANT + 1.5 * np.log(2 * np.pi) + np.log(np.sinh(2) / 2))


@either_route
def test_a_mode_that_no_chain_starts_near_gets_its_share(in_worker, settings):
    fit, _ = in_worker(fitted, parts(signs=1), settings)
    assert np.mean(fit.draws < -20) == pytest.approx(0.2, abs=0.02)
    assert (fit.sampling.modes, codes(fit)["several-modes"]) == (2, "note")
    assert_right(fit, CONSTANT)


@either_route
def test_all_24_labellings_of_a_mixture_are_counted(in_worker, settings):
    # So far apart that every observation's component is certain, which gives a closed form.
    groups = [centre + Y[:size] for centre, size in [(-30, 5), (-10, 8), (10, 6), (30, 7)]]
    sizes = np.array([len(group) for group in groups])
    exact = sum(stats.multivariate_normal.logpdf(group, cov=np.eye(len(group)) + 400) for group in groups)
    exact += sizes.sum() / 2 * np.log(2 * np.pi) + special.gammaln(sizes + 1).sum() - special.gammaln(sizes.sum() + 4)
    fit, _ = in_worker(fitted, parts(K=4, N=26, y=np.concatenate(groups).tolist()), settings)
    assert_right(fit, CONSTANT + exact + np.log(24))
    assert codes(fit)["exchangeable-labels"] == "note"
    assert np.mean(fit.draws[..., 0] > 20) == pytest.approx(0.25, abs=0.03)


def test_chains_that_miss_a_funnels_neck_are_corrected(in_worker):
    fit, _ = in_worker(fitted, parts(funnel=8), {"draws": 200, "warmup": 200, "max_treedepth": 6}, {"funnels": [0]})
    assert_right(fit, CONSTANT, 0.01)
    assert (codes(fit), fit.sampling.attempts, fit.sampling.ok) == ({"corrected-draws": "note"}, 1, True)
    assert np.quantile(fit.draws[..., 0], [0.1, 0.9]) == pytest.approx(stats.norm.ppf([0.1, 0.9], 0, 3), abs=0.6)


def test_a_funnel_that_cannot_be_scanned_is_withheld_after_two_attempts_at_most(in_worker):
    hints = {"funnels": [0], "tangled": True, "centred": ["scale"]}
    fit, _ = in_worker(fitted, parts(funnel=8), {"draws": 200, "warmup": 200, "max_treedepth": 6}, hints)
    assert (fit.reliable, fit.sampling.ok) == (False, False)
    assert fit.sampling.attempts <= 2


@either_route
def test_an_improper_posterior_that_stan_samples_is_withheld(in_worker, settings):
    fit, _ = in_worker(fitted, location_scale(fault=2), {"draws": 200, "warmup": 200, **settings})
    assert not fit.reliable
