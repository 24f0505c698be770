import numpy as np
import pytest
from evidence.targets import Counted, Funnel, LogGamma
from scipy import special

from stancompare.evidence import meng_wong
from stancompare.evidence.meng_wong import Bridge, solve
from stancompare.evidence.sobol import SobolNormals


def ratios(rng, spread, repeats=1):
    """log p - log q for two unit normals `spread` apart, whose true log ratio of integrals is 0."""
    posterior = np.repeat(rng.normal(spread**2 / 2, spread, (2, 4, 500 // repeats)), repeats, axis=2)
    return posterior, rng.normal(-(spread**2) / 2, spread, (2, 16, 128))


@pytest.mark.parametrize("share", [0.02, 0.5])
def test_root_is_the_fixed_point_of_the_papers_iteration(share):
    posterior, proposal = ratios(np.random.default_rng(1), 1.5)
    z, at_p, at_q = 1.0, np.exp(posterior), np.exp(proposal)
    for _ in range(200):
        z = np.mean(at_q / (share * at_q + (1 - share) * z)) / np.mean(1 / (share * at_p + (1 - share) * z))
    assert solve(posterior - 1e4, proposal - 1e4, share).log_integral + 1e4 == pytest.approx(np.log(z), abs=1e-8)


def test_autocorrelation_widens_the_error():
    free, sticky = (solve(*ratios(np.random.default_rng(1), 1, repeats), 0.5) for repeats in (1, 10))
    assert 7 < sticky.posterior_variance / free.posterior_variance < 14


def test_no_overlap_gives_no_number():
    posterior, proposal = ratios(np.random.default_rng(1), 1)
    assert np.isnan(solve(posterior, proposal - np.inf, 0.5).log_integral)


def test_blocks_do_not_change_the_result(monkeypatch):
    target = Funnel(5)
    draws = target.chains(np.random.default_rng(1))
    whole = Bridge(draws, target, np.random.default_rng(2))
    monkeypatch.setattr(meng_wong, "BLOCK", 1)
    assert Bridge(draws, target, np.random.default_rng(2)).at_proposal == pytest.approx(whole.at_proposal, abs=1e-9)


def test_on_large_data_fewer_evaluations_still_give_an_honest_error():
    scores = []
    for rng in map(np.random.default_rng, range(30)):
        bridge = Bridge(LogGamma(5).chains(rng), target := Counted(LogGamma(5)), rng, cost=100_000)
        assert (bridge.points, target.gradients) == (2048, 800)
        scores.append(bridge.solve().log_integral / bridge.solve().mcse)
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_every_sobol_copy_is_evenly_spread_and_they_differ():
    stream = SobolNormals(7, 5, np.random.default_rng(1))
    normals = np.concatenate([stream.next(32), stream.next(32)], axis=1)
    assert np.all(np.sort((special.ndtr(normals) * 64).astype(int), axis=1) == np.arange(64)[:, None])
    assert len(np.unique(normals)) == normals.size
