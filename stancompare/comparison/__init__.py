"""The last stage: from the models' own records to what can be said between them."""

from stancompare.comparison.assemble import across_models, assemble
from stancompare.comparison.averaging import mixture_draws, mixture_moments
from stancompare.comparison.calibration import GRID, band, counts_below, is_calibrated, loo_probabilities
from stancompare.comparison.combined import LEVELS, paired_replicates, replicates
from stancompare.comparison.common_scale import Sources
from stancompare.comparison.estimates.effects import Effect, fitted_effects
from stancompare.comparison.hypotheses import reweights_sigma
from stancompare.comparison.model_prior import parse_model_prior
from stancompare.comparison.pairs import bayes_factors, leaves_out_groups, log_evidence, outcome_of, pointwise
from stancompare.comparison.question import how_computed, other_questions, question
from stancompare.comparison.reference import comparable_sets, over, top_factor
from stancompare.comparison.sensitivity import not_varied
from stancompare.comparison.verdict import strength
from stancompare.comparison.widths import WidthCurve, width_curves
from stancompare.language.arithmetic import read_formula
