"""This package recognises normalised likelihoods, splits them by observation, and simulates new data from them."""
