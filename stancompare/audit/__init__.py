"""Whether a program states a normalised prior and likelihood, and the correction where it does not."""
