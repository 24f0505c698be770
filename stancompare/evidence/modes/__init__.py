"""Find a density's modes. Start at `searching.py`."""

from stancompare.evidence.laplace import log_mass, nearest, squared_distance
from stancompare.evidence.modes.searching import NEGLIGIBLE, WEIGHTY, Modes, first_mode, search
