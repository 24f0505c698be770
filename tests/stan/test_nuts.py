from dataclasses import replace

import numpy as np
import pytest
from engines import on_both
from evidence.fits import location_scale, parts, sampled
from scipy import stats

from stancompare.stan.errors import SamplingFailed
from stancompare.stan.nuts import unconstrain
from stancompare.stan.plan import STEP_SIZE_WARMUP, Plan

PLAN = Plan(chains=2, warmup=300, draws=500, adapt_delta=0.8, max_treedepth=10)


@on_both
def test_draws_carry_every_digit_and_nothing_is_printed(in_worker, engine, capfd):
    chains, values, texts = in_worker(sampled, engine, location_scale(), PLAN)
    assert chains.draws.shape == (2, 500, 2)
    assert chains.stats["diverging"].dtype == bool
    assert np.abs(values - chains.stats["lp"].ravel()).max() < 1e-11
    assert texts[-1] == "sampling 100%"
    assert capfd.readouterr().out == ""


@on_both
def test_chain_ids_choose_the_random_stream(in_worker, engine):
    first, second = (
        in_worker(sampled, engine, location_scale(), replace(PLAN, first_chain=i))[0].draws for i in (1, 2)
    )
    assert np.array_equal(first, in_worker(sampled, engine, location_scale(), PLAN)[0].draws)
    assert not np.array_equal(first[0], second[0])


@on_both
def test_a_kept_metric_samples_a_scale_below_stans_floor(in_worker, engine):
    start = np.array([[0, np.log(1e-16)]] * 2)
    plan = replace(PLAN, warmup=STEP_SIZE_WARMUP, starts=start, covariance=np.diag([1e-17, 0.2]), keep_metric=True)
    chains, _, _ = in_worker(sampled, engine, location_scale(unit=1e-8), plan)
    assert chains.stats["tree_depth"].max() <= 5


@on_both
def test_one_chain_can_be_run_again_from_its_start(in_worker, engine):
    plan = replace(PLAN, chains=1, first_chain=9, starts=np.array([[0.5, 0.1]]))
    assert in_worker(sampled, engine, location_scale(), plan)[0].draws.shape == (1, 500, 2)


@on_both
def test_unit_vectors_get_their_radius_back(in_worker, engine):
    chains, _, _ = in_worker(sampled, engine, parts(directions=1), PLAN, [slice(0, 3)])
    assert stats.kstest(np.linalg.norm(chains.draws, axis=2).ravel(), stats.chi(3).cdf).pvalue > 0.001


@on_both
def test_failure_gives_stans_reason(in_worker, engine):
    with pytest.raises(SamplingFailed, match="no such luck"):
        in_worker(sampled, engine, location_scale(fault=1), PLAN)


class Positive:
    def unconstrain(self, values):
        with np.errstate(divide="ignore"):
            return np.log(values)


def test_a_rare_draw_on_a_bound_is_replaced_and_many_are_refused():
    rng = np.random.default_rng(1)
    values = rng.exponential(size=(2, 2000, 1))
    values[0, 0] = values[1, 7] = 0
    draws = unconstrain(values, Positive(), (), rng)
    assert draws[0, 0] == draws[0, 1] == np.log(values[0, 1])
    assert draws[1, 7] == np.log(values[1, 6])
    values[0, :50] = 0
    with pytest.raises(SamplingFailed, match="51 of 4000"):
        unconstrain(values, Positive(), (), rng)
