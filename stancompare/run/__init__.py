"""Running the stages: one job for each model, in worker processes."""
