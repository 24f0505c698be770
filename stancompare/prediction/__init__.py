"""After a comparison: predict the outcome at new rows, from saved results and with no compiled program."""

from stancompare.prediction.average import predict_rows
from stancompare.prediction.replicates import Replicated, replicated
