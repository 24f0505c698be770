"""The outcome of an analysis that could not be done."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Unavailable:
    reason: str
    """A whole sentence for the user."""
