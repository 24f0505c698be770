"""Regression formulas: from their text and a table to a Stan program, its data and its named quantities."""
