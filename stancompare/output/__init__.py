"""The terminal, saved results, figures and the report."""
