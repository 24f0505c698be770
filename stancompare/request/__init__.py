"""The first stage: from what the user named to checked options, and models that are ready to run."""

from stancompare.request.comparison_file import read_comparison
from stancompare.request.draper import OPEN_RANGES, likelihood_intervals, starts
from stancompare.request.limits import MOST_GROUPS, check_limits
from stancompare.request.location_scale import Ranges
from stancompare.request.model import Model
from stancompare.request.prepare import names_in
from stancompare.request.request import Request, comparison_file, make_request, parse_fit, parse_varied

__all__ = [
    "MOST_GROUPS",
    "OPEN_RANGES",
    "Model",
    "Ranges",
    "Request",
    "check_limits",
    "comparison_file",
    "likelihood_intervals",
    "make_request",
    "names_in",
    "parse_fit",
    "parse_varied",
    "read_comparison",
    "starts",
]
