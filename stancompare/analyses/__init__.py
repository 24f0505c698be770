"""The fifth stage: what else is asked of one fitted model, such as other priors and predictions."""

from stancompare.analyses.at_maximum import estimates_at, maximum_likelihood
from stancompare.analyses.from_prior import prior_mean
from stancompare.analyses.hypotheses import VariedHypotheses
from stancompare.analyses.kept import fitted_density, lost_quantities, mark_origin, posterior_arrays, summaries
from stancompare.analyses.likelihood import analyse_likelihood
from stancompare.analyses.predictions import on_misfit, predict
from stancompare.analyses.regression import by_name, likelihood_by_name, separation, without_maximum
from stancompare.analyses.sensitivity import not_varied, vary_constants, vary_priors
from stancompare.fitting import Unavailable
