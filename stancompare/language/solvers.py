"""Limit the steps that a program's ODE solvers may take.

Stan allows up to a hundred million between two output times. Far from the posterior, where an equation turns stiff,
one evaluation of the density can then take minutes. Within the limit the solution is the same to the last digit.
"""

import re

from stancompare.language.source import Source, argument_ends

MOST_STEPS = 2000
"""An equation that suits its solver needs a few dozen between two output times, and a stiff one a few hundred."""
TOO_MANY_STEPS = re.compile(r"max_num_steps|mxstep")
"""Stan's message has one of these when a solver runs out of steps."""

_CALL = re.compile(r'"[^"\n]*"|\b(integrate_)?ode_(rk45|ckrk|bdf|adams)(_tol)?(?=\s*\()')
_STANS_TOLERANCES = {"rk45": "1e-6", "ckrk": "1e-6", "bdf": "1e-10", "adams": "1e-10"}


def with_step_limit(source: Source) -> Source:
    """Return the program with the limit in each call of a solver. Text is only inserted, so its lines stay in place."""
    insertions = []
    for call in (match for match in _CALL.finditer(source.text) if match[2]):
        is_old, ends = bool(call[1]), argument_ends(source.text, call.end())
        # The relative and absolute tolerances and the most steps follow so many arguments.
        before = 7 if is_old else 4
        if call[3] or (is_old and len(ends) > before):
            insertions += [(ends[before + 1] + 1, " min({"), (ends[before + 2], f", {MOST_STEPS}}})")]
        else:
            tolerance = _STANS_TOLERANCES[call[2]]
            insertions += [(call.end(), "" if is_old else "_tol")]
            insertions += [(ends[before - 1], f", {tolerance}, {tolerance}, {MOST_STEPS}")]
    return source.edited((offset, offset, inserted) for offset, inserted in insertions)
