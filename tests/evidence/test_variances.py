"""The variances that are added for t priors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from stancompare.evidence.hints import StudentPriors
from stancompare.evidence.importance.variances import WithVariances
from stancompare.evidence.target import Functions

PRIORS = st.tuples(st.floats(1, 30), st.floats(-3, 3), st.floats(0.1, 5))


def with_variance(actual, hinted):
    inner = Functions(lambda x: stats.t.logpdf(x[:, 0], *actual), None, np.array([1e-6]))
    return WithVariances(inner, StudentPriors(np.array([0]), *np.array(hinted)[:, None]))


@given(PRIORS, PRIORS, st.floats(-20, 20))
def test_the_integral_is_unchanged_even_by_a_wrong_hint(actual, hinted, x):
    logs = np.arange(-15, 40, 0.02)
    values = with_variance(actual, hinted).log_density(np.column_stack([np.full(len(logs), x), logs]))
    assert special.logsumexp(values, b=0.02) == pytest.approx(stats.t.logpdf(x, *actual), abs=1e-6)


@given(PRIORS, st.floats(-20, 20), st.floats(-2, 4))
def test_given_its_variance_the_prior_is_normal(prior, x, log_variance):
    (freedom, centre, scale), variance = prior, np.exp(log_variance)
    (value,), (gradient,) = with_variance(prior, prior).value_and_gradient(np.array([[x, log_variance]]))
    of_variance = stats.invgamma.logpdf(variance, freedom / 2, scale=freedom * scale**2 / 2) + log_variance
    along_variance = (freedom * scale**2 + (x - centre) ** 2) / variance / 2 - (freedom + 1) / 2
    assert value == pytest.approx(stats.norm.logpdf(x, centre, np.sqrt(variance)) + of_variance)
    assert gradient == pytest.approx([(centre - x) / variance, along_variance], rel=1e-4, abs=1e-4)
