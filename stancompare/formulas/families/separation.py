"""Find out whether a discrete or censored likelihood rises for ever along some combination of the predictors.

Such a combination is 0 in the rows whose outcome could be both larger and smaller, and in the others it has the
sign that makes their outcome certain. A linear program finds one (Konis 2007).
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from stancompare.formulas.families import FAMILIES
from stancompare.records import Design

LEAST_GAIN = 1e-4
"""A smaller optimum may be only the solver's tolerance, summed over the rows."""


def is_separated(design: Design, data: Mapping[str, Any]) -> bool:
    family = FAMILIES[design.family]
    if not (family.is_discrete or design.formula.is_censored) or not design.names:
        return False
    rows = np.column_stack([np.ones(data["N"]), data["Z"]])
    if design.formula.is_censored:
        lowest, highest, inner = (data[name] - 1 for name in ("left_censored", "right_censored", "uncensored"))
    else:
        y, least = data["y"], int(family.takes_categories)
        most = len(design.categories) or data.get("trials", family.largest)
        lowest, highest, inner = (y == least) & (y < most), (y == most) & (y > least), (y > least) & (y < most)
    at_an_end, between = np.vstack([rows[lowest], -rows[highest]]), rows[inner]
    if len(between) and np.linalg.matrix_rank(between) == rows.shape[1]:
        return False
    zeros = np.zeros(len(at_an_end)), np.zeros(len(between))
    best = scipy.optimize.linprog(at_an_end.sum(axis=0), at_an_end, zeros[0], between, zeros[1], bounds=(-1, 1))
    return bool(best.success and best.fun <= -LEAST_GAIN)
