"""The forms of likelihood that are known to be normalised, their terms for each observation, and new data from them."""
