"""Find a density's modes. Start at `searching.py`."""

from stancompare.evidence.modes.searching import (
    NEGLIGIBLE,
    WEIGHTY,
    Modes,
    first_mode,
    log_mass,
    nearest,
    search,
    squared_distance,
)

__all__ = ["NEGLIGIBLE", "WEIGHTY", "Modes", "first_mode", "log_mass", "nearest", "search", "squared_distance"]
