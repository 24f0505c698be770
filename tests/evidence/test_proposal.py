import numpy as np
import pytest
from evidence.targets import Funnel, LogGamma, Normal
from scipy import stats

from stancompare.evidence.proposal import Fold, Form, Proposal, choose_proposal

FORMS = [Form(), Form((4,)), Form((4, 0, 2), rotated=True, skewed=True), Form((4, 3, 2, 1, 0))]


def fold(target, seed=1):
    draws = target.chains(np.random.default_rng(seed), 500).reshape(-1, target.dimension)
    return Fold(draws, *target.value_and_gradient(draws))


@pytest.mark.parametrize("target", [Funnel(5), LogGamma(5)])
@pytest.mark.parametrize("form", FORMS)
def test_density_is_that_of_the_draws(target, form):
    proposal = Proposal(fold(target), form)
    normals = 1.5 * np.random.default_rng(2).standard_normal((20, 5))
    points, log_q = proposal.draw(normals)
    assert proposal.log_density(points) == pytest.approx(log_q, abs=1e-7)
    # The plain twin: a change of variables with the Jacobian by differences.
    steps = 1e-7 * np.eye(5)
    jacobians = [(proposal.draw(z + steps)[0] - proposal.draw(z - steps)[0]) / 2e-7 for z in normals]
    plain = -(normals**2 + np.log(2 * np.pi)).sum(axis=1) / 2 - np.linalg.slogdet(jacobians)[1]
    assert log_q == pytest.approx(plain, abs=1e-4)


def test_gradients_recover_a_normal_exactly():
    target = Normal(30, centre=5.0)
    proposal = Proposal(fold(target), Form())
    root = (proposal.draw(1e-4 * np.eye(30))[0] - 5) / 1e-4
    assert proposal.draw(np.zeros((1, 30)))[0] == pytest.approx(5, abs=1e-6)
    assert root.T @ root == pytest.approx(target.root.T @ target.root, abs=1e-2)


def test_the_shape_follows_the_target():
    def chosen(target):
        return choose_proposal(fold(target, 1), fold(target, 2)).form

    assert chosen(Normal(20)) == Form()
    assert chosen(Funnel(20)).hubs[0] == 19
    assert chosen(LogGamma(20)).skewed


@pytest.mark.parametrize("seed", range(5))
def test_a_proposal_outlasts_the_exponential_tails_of_a_flat_prior_between_bounds(seed):
    law, u = stats.truncnorm(-3.9, 3.9), np.linspace(-12, 12, 2401)[:, None]
    draws = 2 * np.arctanh(law.rvs((2000, 1), random_state=seed) / 3.9)
    proposal = Proposal(Fold(draws, draws[:, 0], draws), Form((0,)))
    log_p = (law.logpdf(3.9 * np.tanh(u / 2)) + np.log(1.95 / np.cosh(u / 2) ** 2))[:, 0]
    assert 0.01 * np.exp(log_p)[log_p - proposal.log_density(u) > np.log(4)].sum() < 1e-5


def test_scales_that_change_along_oblique_axes_are_followed():
    rng, rates = np.random.default_rng(1), np.linspace(-0.5, 0.5, 12)
    axes = stats.ortho_group.rvs(12, random_state=1)

    def drawn():
        hub, z = rng.normal(size=(2000, 1)), rng.normal(size=(2000, 12))
        slopes = np.c_[(z**2 @ rates)[:, None] - hub, -(z / np.exp(hub * rates)) @ axes]
        return Fold(np.c_[hub, z * np.exp(hub * rates) @ axes], -(hub[:, 0] ** 2 + np.vecdot(z, z)) / 2, slopes)

    assert choose_proposal(drawn(), drawn()).form.rotated
