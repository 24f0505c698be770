"""Price a density and its chains, in observations. Only counts are used, so that a seed still fixes the numbers."""

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Audit, calls_solver
from stancompare.evidence.work import OF_CHAINS, SMALL, work_of
from stancompare.language.syntax import Program
from stancompare.options import OPTIONS, Settings
from stancompare.stan.density import Density
from stancompare.stan.errors import StanError
from stancompare.stan.nuts import Chains
from stancompare.stan.plan import Plan

UNKNOWN_OUTCOME = 1000
"""The number of observations that is assumed where the audit could not count them."""
TAPE_OF_OBSERVATION = 4
"""An observation in a loop puts about so many values on Stan's tape."""
SOLVER_STEPS, MOST_SOLVED = 300, 1000
"""A solver's steps leave nothing on the tape. They cost about so many observations for each value that is there, up to
this many values, beyond which most are not the solver's."""
THOROUGH = 16
"""At that effort a step may take so many times the chains' work, which quarters its error."""


def cost_of(density: Density, program: Program | None, audit: Audit, typical: Array, densities: int) -> int:
    """`typical` are a few points (n, k), of which Stan may reject some. The audit may have counted the `densities`."""
    try:
        tape = np.nan_to_num(density.tape_sizes(typical)).max()
    except StanError:  # the fit will report it
        tape = 0
    solving = SOLVER_STEPS * min(tape, MOST_SOLVED) if program and calls_solver(program) else 0
    observations = audit.outcome.size if audit.outcome else UNKNOWN_OUTCOME
    return int(max(1, observations, densities, density.dimension, tape / TAPE_OF_OBSERVATION) + solving)


def gradients_of(plan: Plan, chains: Chains) -> float:
    """Count the chains' gradients, with warm-up at the same rate. Existing draws may not record their steps."""
    if "n_steps" not in chains.stats or not plan.warmup:
        return OF_CHAINS
    return float(chains.stats["n_steps"].sum() * (1 + plan.warmup / plan.draws))


def allowance(gradients: float, cost: int, settings: Settings) -> float:
    """Return the work that a step may take beside chains with so many gradients. A finer target error buys more."""
    finer = max(1, OPTIONS["target_mcse"].default / settings.target_mcse) ** 2
    return max(SMALL, work_of(gradients, cost)) * finer * (THOROUGH if settings.effort == "thorough" else 1)
