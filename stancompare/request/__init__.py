"""The first stage: from what the user named to checked options, and models that are ready to run."""

from stancompare.request.limits import MOST_GROUPS, check_limits
from stancompare.request.model import Model, Observations, Shown
from stancompare.request.prepare import names_in
from stancompare.request.request import (
    Models,
    Request,
    make_request,
    parse_fit,
    parse_transform,
    parse_varied,
    written_options,
)

__all__ = [
    "MOST_GROUPS", "Model", "Models", "Observations", "Request", "Shown",
    "check_limits", "make_request", "names_in", "parse_fit", "parse_varied", "written_options",
]  # fmt: skip
