"""No step takes more work than the chains that it stands beside."""

import numpy as np
from evidence.targets import Counted, Funnel, LogGamma, Normal, assert_right

from stancompare.evidence.hints import Hints
from stancompare.evidence.importance import weigh
from stancompare.evidence.routes import settle
from stancompare.evidence.survey import survey_draws
from stancompare.evidence.work import OF_CHAINS, work_of

COST = 50_000


def weighed_within_the_chains(target, dimension, **hints):
    rng = np.random.default_rng(1)
    hints = Hints(prior=rng.normal(size=(256, dimension)), cost=COST, **hints)
    return weigh(target, hints, rng, 0.01, limit=work_of(OF_CHAINS, COST))


def test_a_scan_that_would_cost_more_than_the_chains_is_not_tried():
    linked = Counted(Normal(60))
    assert not weighed_within_the_chains(linked, 60, funnels=[0, 1]).sound
    assert linked.evaluations < 100
    assert_right(weighed_within_the_chains(Funnel(60), 60, funnels=[59]))


def test_a_rough_hub_is_scanned_even_so_since_chains_could_miss_its_peaks():
    assert_right(weighed_within_the_chains(Normal(15), 15, rough=[0]))


def test_chains_that_passed_are_followed_by_no_more_work_than_theirs():
    target, rng, gradients = Counted(LogGamma(40)), np.random.default_rng(1), 60_000
    hints = Hints(funnels=range(12), cost=COST)
    survey = survey_draws(target.target.chains(rng), target, hints, rng)
    result = settle(survey, hints, rng, 1e-6, of_chains=work_of(gradients, COST))
    assert_right(result)
    assert gradients / 2 < target.evaluations < gradients


def test_long_work_shows_how_far_it_has_come():
    texts = []
    weighed_within_the_chains(Funnel(5), 5, funnels=[0, 1, 4], progress=texts.append)
    stages = [text.rsplit(" ", 1) for text in texts]
    for name in ("scanning the prior", "fitting the proposal", "weighing draws from the proposal"):
        percents = {int(share.removesuffix("%")) for stage, share in stages if stage == name}
        assert 0 < max(percents) < 100
