"""The second stage: whether a program states a normalised prior and likelihood, and the correction if not."""

from stancompare.audit.likelihood.asking import Ask
from stancompare.audit.likelihood.forks import unforked
from stancompare.audit.likelihood.pointwise import Ledger, Pointwise, conditionals, pointwise, units_of_observations
from stancompare.audit.likelihood.simulate import Component, Replicates, infinite_variance, replicate, sources
from stancompare.audit.prior.record import Factor, FactorKind
from stancompare.audit.prior.simulate import as_stan_values, prior_draws, prior_values, with_stand_ins
from stancompare.audit.record import Analysis, Audit, Overrides
from stancompare.audit.rejections import calls_solver
from stancompare.audit.retest import cut_off_sum
from stancompare.audit.run import audit, unread
