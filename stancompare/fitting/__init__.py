"""The third stage: compile a model, draw from its posterior, and estimate its marginal likelihood."""

from stancompare.fitting.compiled import Compiled, compile_model, full_audit
from stancompare.fitting.confirm import (
    check_sums,
    likelihood_by_difference,
    try_hazards,
    unaccounted,
    verdicts,
    withheld,
)
from stancompare.fitting.effects import mixed_model
from stancompare.fitting.fitted import Fitted, fit_model
from stancompare.fitting.hubs import columns_of
from stancompare.fitting.readings import clear_draws
from stancompare.fitting.record import WIDE_GAP, Fit
from stancompare.fitting.unavailable import Unavailable
