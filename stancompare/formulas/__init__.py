"""Regression formulas: from their text and a table to a Stan program, its data and its named quantities.

Only this folder knows the families by name, or the variables of their programs.
"""

from stancompare.formulas.at_means import AtMeans, at_means, coded_alike
from stancompare.formulas.closed_form.quadrature import Quadrature
from stancompare.formulas.families import DEFAULT_FAMILY, FAMILIES, family_of
from stancompare.formulas.families.centring import centre_and_scale, far_values, in_digits, made_from_data, ties
from stancompare.formulas.families.misfit import misfits
from stancompare.formulas.families.separation import is_separated
from stancompare.formulas.fitted_values import (
    NewRows,
    Recorded,
    category_values,
    comparable_outcome,
    fixed_part,
    read_rows,
    recorded,
)
from stancompare.formulas.means import (
    Marginal,
    NoMeans,
    cells_of,
    crossed,
    factors_of,
    mean_in_words,
    outcome_means,
    within,
)
from stancompare.formulas.missing_slopes import missing_slopes
from stancompare.formulas.own_priors import read_priors, read_statement, spelling
from stancompare.formulas.own_priors import within as cut_to_range
from stancompare.formulas.parse import is_formula
from stancompare.formulas.priors import (
    EFFECT_SCALE,
    EFFECTS,
    FURTHER,
    SPREADS,
    cannot_be_asked,
    log_prior_ratio,
    on_notation,
    others_to_vary,
    own_by_term,
    prior_in_words,
    priors_by_variable,
    scales_to_vary,
)
from stancompare.formulas.program import editable_files
from stancompare.formulas.quantities import (
    INTERCEPT,
    coefficient_names,
    coefficient_values,
    group_effects,
    lacks_error_scale,
    named_in,
    parameter_names,
    scale_of,
    shown_parameters,
    summarised,
)
from stancompare.formulas.regressions import Formulas, Regression, as_table, parameter_count, shown_positions
from stancompare.formulas.studies import Settable, absent_outcome, drawn_outcomes, settable, simulating, with_values
from stancompare.formulas.subsets import MOST_FORMULAS
