"""The expressions inside a formula: their grammar, and the operators and functions that they may use."""
