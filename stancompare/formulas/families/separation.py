"""Find out whether the likelihood of a discrete outcome rises for ever along some combination of the predictors.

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
    if not family.is_discrete or not design.names:
        return False
    y, most = data["y"], data.get("trials", family.largest)
    rows = np.column_stack([np.ones(len(y)), data["Z"]])
    at_an_end = np.vstack([rows[(y == 0) & (y < most)], -rows[(y == most) & (y > 0)]])
    between = rows[(y > 0) & (y < most)]
    if len(between) and np.linalg.matrix_rank(between) == rows.shape[1]:
        return False
    zeros = np.zeros(len(at_an_end)), np.zeros(len(between))
    best = scipy.optimize.linprog(at_an_end.sum(axis=0), at_an_end, zeros[0], between, zeros[1], bounds=(-1, 1))
    return bool(best.success and best.fun <= -LEAST_GAIN)
