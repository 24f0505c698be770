"""Hand-written terms: which can be part of the prior, and what they amount to on each parameter cell."""

from dataclasses import dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.canonical import ONE
from stancompare.audit.classify import Sorted, Stated
from stancompare.audit.doubts import Doubt, named
from stancompare.audit.functions import COMPARISONS
from stancompare.audit.reach import only_parameter, parameters_of
from stancompare.audit.rules import recognise
from stancompare.audit.symbols import Variable, call, reads, varies, walk
from stancompare.audit.terms import Term
from stancompare.audit.values import Applied
from stancompare.audit.variates import Chooser
from stancompare.audit.views import World
from stancompare.stan import syntax as s

# Quadrature could step over a spike or a window that these can make.
_UNSAFE = {
    "log_sum_exp",
    "?:",
    "step",
    "int_step",
    "floor",
    "ceil",
    "round",
    "trunc",
    "%",
    "sin",
    "cos",
    "tan",
    "tgamma",
    *COMPARISONS,
}


@dataclass(frozen=True)
class Kernel:
    """Rows of a term, each a function of one parameter cell."""

    term: Term
    ids: Array
    sources: Array | None = None
    """If the user did not write it, the cell that left each row behind when it was integrated out."""

    def as_written(self) -> "Kernel":
        """Without what its own cells would leave behind, for when they are integrated numerically instead."""
        if self.sources is None:
            return self
        keep = self.sources != self.ids
        return Kernel(self.term.take(keep), self.ids[keep], self.sources[keep])

    def at(self, world: World, variable: Variable, x: Array, cells: Array) -> Array:
        """The sum of the rows on each of `cells` (sorted ids) when it has the values x: (cells, points)."""
        rows = np.flatnonzero(np.isin(self.ids, cells))
        out = np.zeros((len(cells), x.shape[1]))
        if len(rows):
            values = (
                np.empty((world.size(variable), x.shape[1]))
                if len(cells) > 1
                else np.broadcast_to(x, (world.size(variable), x.shape[1]))
            )
            if len(cells) > 1:
                values[cells - world.offsets[variable]] = x
            term = self.term.take(rows)
            with np.errstate(invalid="ignore"):
                np.add.at(
                    out, np.searchsorted(cells, self.ids[rows]), term.values(world.at({variable: values}, x.shape[1]))
                )
        return out


def on_one_cell(term: Term) -> Kernel:
    views = term.applied.operands + term.applied.limits if term.applied else [term.view]
    cells = np.array([only_parameter(view) for view in views])
    ids = cells.max(axis=0)
    if (ids < 0).any() or ((cells != ids) & (cells != -1)).any():
        raise Doubt(
            "unknown-term",
            f"This term ties {named(parameters_of(term.view))} together in a way whose total mass is not known. "
            "State each parameter's prior with one of Stan's distributions.",
            term.place,
        )
    return Kernel(term, ids)


def safe_to_integrate(term: Term) -> bool:
    def uses(expr: s.Expr, names: set[str]) -> list[s.Call]:
        return [node for node in walk([expr]) if isinstance(node, s.Call) and node.name in names and varies(node)]

    bumps = [uses(node.args[0], {"square", "abs", ".^"}) for node in uses(term.view.expr, {"exp"})]
    return not uses(term.view.expr, _UNSAFE) and not any(bumps)


def screen(found: Sorted, term: Term, sizes: frozenset[Variable], settled: bool) -> bool:
    """Raise a doubt about a term that may belong to the likelihood. True if only `log_lik` can rule that out."""
    likelihood = found.likelihood
    data = frozenset(variable for variable in term.reads if not variable.parameter)
    if term.is_density and term.applied and varies(term.applied.variate.expr):
        data = frozenset(
            variable for variable in reads(term.applied.variate.expr) | term.counted_by if not variable.parameter
        )
    if term.variate is not None and not varies(term.variate):
        data |= reads(term.variate) - sizes
        settled = False
    beside = any(term.place == share.term.place for share in likelihood.shares)
    if not (beside or data - sizes):
        return False
    if beside or data & found.observed or not likelihood.shares or not settled:
        raise hand_written(term, data - sizes)
    return True


def hand_written(term: Term, data: frozenset[Variable] = frozenset()) -> Doubt:
    about = f"reads {named(data)} and " if data else ""
    return Doubt(
        "unknown-term",
        f"This hand-written term {about}may be part of the likelihood, whose constants cannot be checked. Use one of "
        "Stan's distributions; or, if it is normalised, say so with --trust; or, if it is a prior, name the outcome "
        "with --outcome.",
        term.place,
        "y ~ normal(mu, sigma);  // or whichever distribution it stands for",
    )


def as_normal(term: Term, chooser: Chooser) -> tuple[list[Stated], Term] | None:
    """-c square(e), where e has several parameters, as a standard normal density of e sqrt(2 c) and a constant."""
    expr, c = term.view.expr, -term.coefficient[0]
    if not (isinstance(expr, s.Call) and expr.name == "square" and c > 0 and (term.coefficient == -c).all()):
        return None
    if (only_parameter(term.view) != -2).all():
        return None
    scaled = call(".*", expr.args[0], s.Literal(s.REAL, repr(float(np.sqrt(2 * c)))))
    use = recognise(s.Call(s.REAL, "std_normal_lpdf", (scaled,)))
    assert use is not None
    if scaled.type.rank > 1:
        return None
    applied = Applied(use, term.view.of(use.call), term.view.at[0] if term.view.at else np.zeros(term.n, int))
    density = replace(term, view=applied.view, applied=applied, coefficient=np.ones(term.n))
    chosen, left = chooser.choose(applied.variate, discrete=False)
    if len(left) or not all(path.variable.parameter for path in chosen):
        return None
    constant = replace(term, view=term.view.of(ONE), coefficient=np.full(term.n, np.log(2 * np.pi) / 2))
    return [Stated(density, path) for path in chosen], constant
