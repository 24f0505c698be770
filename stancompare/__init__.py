"""Bayes factors for Stan programs, right to within their stated error or withheld."""
