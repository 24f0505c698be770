"""After a fit: the Bayes factors of hypotheses about one model's parameters."""

from stancompare.hypotheses.bayes_factors import weigh_hypotheses
