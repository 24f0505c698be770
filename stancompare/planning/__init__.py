"""Plan a study: draw whole data sets from each model, analyse each as a comparison would, and count how they end."""

from stancompare.planning.assumptions import Assumption, read_assumptions
from stancompare.planning.studies import REHEARSED, Batch, Rehearsal, Studies, pilot_draws, rehearse, run_batch
from stancompare.planning.summary import summarise
from stancompare.planning.truth import Truth
