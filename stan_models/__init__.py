"""The built-in Stan programs."""
