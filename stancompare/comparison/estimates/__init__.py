"""What the formulas estimate, averaged over them: coefficients, fitted effects and marginal means."""
