"""The parameters of a family that may have a linear predictor of their own, as in `y ~ x; sigma ~ g`."""

import math
from dataclasses import dataclass

from stancompare.formulas.families.record import LOG, LOGIT, Link


@dataclass(frozen=True)
class Predicted:
    link: Link
    unit: float
    """The unit u of its terms' priors."""
    by_row: str
    """Its value in each row, in Stan, in which `{}` stands for the sum of its terms."""


PREDICTED = {
    "sigma": Predicted(LOG, 1.0, "sigma * exp({})"),
    "zi": Predicted(LOGIT, math.pi / math.sqrt(3), "inv_logit(logit(zi) + {})"),
}
