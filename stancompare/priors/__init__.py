"""The priors of the built-in models, and how much a result rests on a prior."""
