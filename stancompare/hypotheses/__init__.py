"""After a fit: the Bayes factors of hypotheses about one model's parameters."""

from stancompare.hypotheses.bayes_factors import rests_on, weigh_hypotheses
from stancompare.hypotheses.prior import Stretched
