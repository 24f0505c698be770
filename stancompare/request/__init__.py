"""The first stage: from what the user named to checked options, and models that are ready to run."""

from stancompare.request.comparison_file import read_comparison
from stancompare.request.limits import MOST_GROUPS, check_limits
from stancompare.request.model import Model, Observations, Shown
from stancompare.request.prepare import names_in
from stancompare.request.request import Request, comparison_file, make_request, parse_fit, parse_varied

__all__ = [
    "MOST_GROUPS",
    "Model",
    "Observations",
    "Request",
    "Shown",
    "check_limits",
    "comparison_file",
    "make_request",
    "names_in",
    "parse_fit",
    "parse_varied",
    "read_comparison",
]
