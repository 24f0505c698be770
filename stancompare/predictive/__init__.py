"""Leave-one-out cross-validation and other predictions."""
