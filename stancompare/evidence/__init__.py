"""Estimators of the evidence: arrays and a density in, a record out. NumPy and SciPy only."""
