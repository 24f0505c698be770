"""Treat the hand-written terms of a prior as functions of one parameter cell each."""

from dataclasses import dataclass

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.findings import Code
from stancompare.symbolic.dependence import only_parameter, parameters_of
from stancompare.symbolic.functions import STEPS
from stancompare.symbolic.graph import Variable, calls_of
from stancompare.symbolic.names import named
from stancompare.symbolic.terms import Term
from stancompare.symbolic.views import Environment

POINTS = np.array([[0.0, -9.1, -2.3, -0.7, 0.4, 1.3, 3.1, 11.7]])
"""The points at which kernels are compared, on the unconstrained scale."""
# Quadrature could step over a spike or a window that these can make.
_UNSAFE = {"log_sum_exp", "sin", "cos", "tan", "tgamma", *STEPS}
_SATURATING = {"exp", "exp2", "expm1", "inv_logit", "inv_cloglog", "Phi", "Phi_approx", "erf", "sinh", "cosh", "tanh"}


@dataclass(frozen=True)
class Kernel:
    """A kernel holds rows of a term that are each a function of the one parameter cell in `ids`."""

    term: Term
    ids: Array
    sources: Array | None = None
    """If the user did not write it, the cell that left each row behind when it was integrated out."""

    def as_written(self) -> "Kernel":
        """Drop what the kernel's cells would leave behind, for when they are integrated numerically instead."""
        if self.sources is None:
            return self
        keep = self.sources != self.ids
        return Kernel(self.term.take(keep), self.ids[keep], self.sources[keep])

    def at(self, env: Environment, variable: Variable, x: Array, cells: Array) -> Array:
        """Sum the rows on each of `cells` (sorted ids) when it has the values x: (cells, points)."""
        rows = np.flatnonzero(np.isin(self.ids, cells))
        out = np.zeros((len(cells), x.shape[1]))
        if len(rows):
            shape = env.size(variable), x.shape[1]
            values = np.empty(shape) if len(cells) > 1 else np.broadcast_to(x, shape)
            if len(cells) > 1:
                values[cells - env.offsets[variable]] = x
            heights = self.term.take(rows).values(env.at({variable: values}, x.shape[1]))
            with np.errstate(invalid="ignore"):
                np.add.at(out, np.searchsorted(cells, self.ids[rows]), heights)
        return out


def on_one_cell(term: Term) -> Kernel:
    views = term.applied.operands + term.applied.limits if term.applied else [term.view]
    cells = np.array([only_parameter(view) for view in views])
    ids = cells.max(axis=0)
    if (ids < 0).any() or ((cells != ids) & (cells != -1)).any():
        parameters = parameters_of(term.view)
        involved = named(parameters) if len(parameters) > 1 else f"several elements of {named(parameters)}"
        raise Doubt(
            Code.UNKNOWN_TERM,
            f"This term involves {involved}, so its normalising constant "
            "is unknown. State each parameter's prior with one of Stan's distributions.",
            term.place,
        )
    return Kernel(term, ids)


def safe_to_integrate(term: Term) -> bool:
    bumps = [calls_of(node.args[0], {"square", "abs", ".^"}) for node in calls_of(term.view.expr, {"exp"})]
    return not calls_of(term.view.expr, _UNSAFE) and not any(bumps)


def may_overflow(term: Term) -> bool:
    return bool(calls_of(term.view.expr, _SATURATING))


def shape_key(low: Array, high: Array, heights: Array) -> str:
    """Return a key that is equal for improper priors with the same bounds and the same heights at `POINTS`."""
    return repr((np.column_stack([low, high, heights]).round(7) + 0.0).tolist())


def hand_written(term: Term, data: frozenset[Variable] = frozenset()) -> Doubt:
    about = f"reads {named(data)} and " if data else ""
    return Doubt(
        Code.UNKNOWN_TERM,
        f"This hand-written term {about}may be part of the likelihood, and the audit cannot check that it is "
        "normalised. Use one of Stan's distributions. If the term is a prior, or one observation's whole density in a "
        "loop, name the outcome with --outcome. If you know that it is normalised, say so with --trust.",
        term.place,
        "y ~ normal(mu, sigma);  // or whichever distribution it stands for",
    )
