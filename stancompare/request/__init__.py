"""The first stage: from what the user named to checked options, and models that are ready to run."""

from stancompare.formulas.coefficients import coefficient_values, summarised
from stancompare.formulas.design import new_rows_data
from stancompare.formulas.quadrature import Quadrature
from stancompare.request.formulas.families import EFFECTS, LINKS, SPREADS, WITH_SIGMA
from stancompare.request.formulas.models import editable_files, shown_positions
from stancompare.request.hypotheses import read_hypothesis
from stancompare.request.limits import MOST_GROUPS, check_limits
from stancompare.request.model import Model, Observations, Shown
from stancompare.request.prepare import names_in
from stancompare.request.request import (
    Request,
    make_request,
    parse_fit,
    parse_transform,
    parse_varied,
    written_options,
)
from stancompare.request.statement import Condition, Hypothesis, element_of, named_in, symbol

__all__ = [
    "EFFECTS",
    "LINKS",
    "MOST_GROUPS", "SPREADS", "WITH_SIGMA",
    "Condition",
    "Hypothesis",
    "Model",
    "Observations",
    "Quadrature",
    "Request",
    "Shown",
    "check_limits",
    "coefficient_values",
    "editable_files",
    "element_of",
    "make_request",
    "named_in",
    "names_in",
    "new_rows_data",
    "parse_fit",
    "parse_varied",
    "read_hypothesis",
    "shown_positions",
    "summarised",
    "symbol",
    "written_options",
]  # fmt: skip
