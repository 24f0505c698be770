"""Price one evaluation of a density, in observations. Only counts are used, so that a seed still fixes the numbers."""

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Audit, calls_solver
from stancompare.language.syntax import Program
from stancompare.stan.density import Density
from stancompare.stan.errors import StanError

UNKNOWN_OUTCOME = 1000
"""The number of observations that is assumed where the audit could not count them."""
TAPE_OF_OBSERVATION = 4
"""An observation in a loop puts about so many values on Stan's tape."""
SOLVER_STEPS, MOST_SOLVED = 300, 1000
"""A solver's steps leave nothing on the tape. They cost about so many observations for each value that is there, up to
this many values, beyond which most are not the solver's."""


def cost_of(density: Density, program: Program | None, audit: Audit, typical: Array, densities: int) -> int:
    """`typical` are a few points (n, k), of which Stan may reject some. The audit may have counted the `densities`."""
    try:
        tape = np.nan_to_num(density.tape_sizes(typical)).max()
    except StanError:  # the fit will report it
        tape = 0
    solving = SOLVER_STEPS * min(tape, MOST_SOLVED) if program and calls_solver(program) else 0
    observations = audit.outcome.size if audit.outcome else UNKNOWN_OUTCOME
    return int(max(1, observations, densities, density.dimension, tape / TAPE_OF_OBSERVATION) + solving)
