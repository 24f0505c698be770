"""This package finds the total mass of the prior as it is written, and draws from the normalised prior."""
