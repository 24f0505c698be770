"""What an earlier study taught only saves time: each later one has the marginal likelihood of a whole fit."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from stancompare.options import Settings
from stancompare.planning.analyst import Analyst
from stancompare.request import with_outcome
from stancompare.run.job import planning_job
from stancompare.stan.toolchain import Machine
from tests.formulas import only

pytestmark = pytest.mark.slow
ROWS = pd.DataFrame({"subj": np.repeat(np.arange(12), 6), "x": np.tile([0, 1], 36)})
PROGRAM = "data { int N; vector[N] y; } parameters { real<lower=0> mu; } model { mu ~ normal(0, 1); %s }"


def analysed(model, outcomes, fit, machine):
    """For each outcome, the analyst's value and error and a whole fit's. And how often the analyst fitted."""
    fits = []
    analyst = Analyst(lambda *given: fits.append(given) or fit(*given))
    models = [with_outcome(model, {"y": values}) for values in outcomes]
    ours = [
        analyst.evidence(each, Settings(seed=at, sampler="auto", target_mcse=0.07)) for at, each in enumerate(models)
    ]
    theirs = [fit(each, Settings(seed=9, sampler="auto", target_mcse=0.03))[1:] for each in models[1:]]
    return np.hstack([ours[1:], theirs]), len(fits), analyst.recalled is not None


def in_a_job(tools, model, outcomes):
    return planning_job(partial(analysed, model, outcomes), (), Machine(tools, 1))


@pytest.mark.parametrize(
    ("model", "whole_fits", "is_recalled"),
    [
        ("y ~ x + (x | subj)", 1, True),
        ("y ~ x + (1 | subj) + (0 + x | subj)", 1, True),  # with a prior on the data's own scale
        ("y ~ x; sigma ~ x", 1, False),
        (PROGRAM % "y ~ lognormal(mu, 1);", 1, False),
        (PROGRAM % "log(y) ~ normal(mu, 1);", 3, False),  # whose correction changes with the outcome
    ],
)
def test_later_studies_agree_with_whole_fits(in_worker, stan_file, model, whole_fits, is_recalled):
    rng = np.random.default_rng(0)
    outcomes = [scale * np.exp(0.3 * rng.normal(rng.normal(size=12)[ROWS.subj] + ROWS.x)) for scale in (1, 3, 0.5)]
    prior = "sigma ~ exponential(1)" if "0 + x" in model else None
    model = only(stan_file(model) if "{" in model else model, ROWS.assign(y=outcomes[0]), prior=prior)
    found, *route = in_worker(in_a_job, model, outcomes)
    ours, error, theirs, their_error = found.T
    assert route == [whole_fits, is_recalled]
    assert np.all(np.abs(ours - theirs) < 4 * np.hypot(error, their_error)) and error.max() < 0.15
