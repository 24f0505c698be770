"""Formulas: from their text and a table to the data of the built-in regression programs."""
