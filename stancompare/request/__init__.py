"""The first stage: from what the user named to checked options, and models that are ready to run."""

from stancompare.request.hypotheses import read_hypothesis
from stancompare.request.layouts import Layouts, size_in_words, with_outcome
from stancompare.request.limits import MOST_GROUPS, MOST_PARAMETERS, check_limits, too_many_parameters
from stancompare.request.means import is_mean
from stancompare.request.model import Model, Observations, Shown
from stancompare.request.prepare import names_in
from stancompare.request.request import (
    Request,
    make_request,
    parse_fit,
    parse_transform,
    parse_varied,
    read_sizes,
    written_options,
)
from stancompare.request.statement import Condition, Hypothesis, element_of, symbol
