"""The fourth stage: cross-validation of one fitted model."""

from stancompare.validation.log_lik import LogLik, find_log_lik
from stancompare.validation.psis import loo_weights
from stancompare.validation.score import cross_validate
from stancompare.validation.sequential import accumulate
