"""Find the places where Stan may reject parameter values, which would silently take mass away from the prior.

A check that is shown to hold everywhere is no hazard. The others are tried on draws from the prior.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stancompare.audit.doubts import Doubt
from stancompare.audit.prior.record import FactorKind, Prior
from stancompare.findings import Code
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.distributions import recognise
from stancompare.symbolic.functions import BINARY, INF, REDUCTIONS, UNARY
from stancompare.symbolic.graph import SIZE_FUNCTIONS, Variable, reads, scope_operands, varies, walk
from stancompare.symbolic.intervals import COPIES, GP_COVARIANCES, POSITIVE, SQUARES, UNIT, Range, Ranges
from stancompare.symbolic.positivity import stays_positive
from stancompare.symbolic.terms import Term
from stancompare.symbolic.trace import Trace
from stancompare.symbolic.views import Environment

# Defined for all real arguments.
_TOTAL = {
    *COPIES, *SQUARES, *REDUCTIONS, *SIZE_FUNCTIONS,
    *(BINARY.keys() - {".^", "log_diff_exp", "log_inv_logit_diff", "lbeta", "lchoose", "lmultiply"}),
    "&&", "||", "*", "repeat", "softmax", "cumulative_sum", "diag_matrix", "diag_pre_multiply", "diag_post_multiply",
    "quad_form_diag", "quad_form", "add_diag", "rows_dot_product", "columns_dot_product", "rows_dot_self",
    "columns_dot_self", "to_matrix", "to_vector", "to_array_1d", "csr_matrix_times_vector", "norm1", "norm2",
    "distance", "squared_distance", "sort_asc", "sort_desc", "trace", "matrix_exp", "inverse", "\\", "/",
    "mdivide_left_tri_low", "mdivide_right_tri_low", "log_add_exp", "atan2", "fdim", "()", "T[]",
}  # fmt: skip
_IN_WORDS = {
    "above": "above the first", "positives": "positive", "probability": "between 0 and 1", "simplex": "a simplex",
    "covariance": "positive definite", "cholesky": "a Cholesky factor", "degrees": "large enough",
}  # fmt: skip
_MATRIX_KINDS = {"cov_matrix": "covariance", "cholesky_factor_cov": "cholesky"}
_SOLVERS = ("ode_", "integrate_ode", "dae", "solve_", "algebra_solver", "integrate_1d")
_IN_DENSITY = ("transformed parameters", "model")


@dataclass(frozen=True)
class Hazard:
    """A hazard is a check of Stan's that has not been shown to hold for all values of `parameters`."""

    place: s.Place
    check: str
    parameters: frozenset[Variable]
    may_bound: bool = True
    """False where the check leaves a parameter with no prior an infinite range."""
    may_give_nan: bool = False
    """Whether a failure gives a value that is not a number, which Stan then refuses somewhere else."""


def hazards(traced: Trace, prior: Prior, env: Environment, functions: tuple[s.Function, ...]) -> list[Hazard]:
    """List the hazards of a program, given the user's functions."""
    ranges, rejecting = Ranges(env, _supports(prior)), _rejecting(functions)
    solvers = [
        node
        for node in walk(effect.value for effect in traced.computed)
        if isinstance(node, s.Call) and node.name.startswith(("ode_", "integrate_ode")) and not node.user
    ]
    positive = [solver for solver in solvers if stays_positive(solver, functions, ranges)]
    ranges, unproved = replace(ranges, known=dict.fromkeys(positive, POSITIVE)), []

    def note(place: s.Place, check: str, *values: s.Expr, may_bound: bool = True, may_give_nan: bool = False) -> None:
        if parameters := frozenset(variable for value in values for variable in reads(value) if variable.parameter):
            unproved.append(Hazard(place, check, parameters, may_bound, may_give_nan))

    for effect in traced.rejections:
        note(effect.place, "`reject` is not reached", *scope_operands(effect.scope))
    for local in traced.constrained:
        declared = local.declared
        low, high = (
            ranges.of(bound)[at] if bound else end
            for bound, at, end in ((declared.lower, 1, -INF), (declared.upper, 0, INF))
        )
        kind = _MATRIX_KINDS.get(declared.constraint, declared.constraint)
        if not (ranges.is_a(local, kind) if kind else ranges.inside(local, (low, high))):
            bounds = filter(None, (declared.lower, declared.upper))
            note(declared.place, "a transformed parameter meets its constraint", local, *bounds)
    for variable in traced.parameters:
        lower, upper, multiplier = variable.declared.lower, variable.declared.upper, variable.declared.multiplier
        if multiplier and not ranges.inside(multiplier, POSITIVE):
            note(variable.declared.place, "a multiplier is positive", multiplier)
        if lower and upper and not ranges.in_order(lower, upper):
            note(variable.declared.place, "a lower bound is below the upper", lower, upper)

    seen: set[s.Expr] = set()
    for effect in traced.computed:
        for node in walk([effect.value], seen=seen):
            if isinstance(node, s.Call) and varies(node):
                for check, value, may_bound in _unproved(node, ranges, rejecting):
                    note(effect.place, check, value, may_bound=may_bound, may_give_nan=not recognise(node))
    return unproved


def calls_solver(program: s.Program) -> bool:
    """Say whether the density may solve an equation or an integral numerically."""
    bodies = [*(function.body for function in program.functions), *map(program.block, _IN_DENSITY)]
    exprs = (expr for body in bodies for node in s.statements(body) for expr in s.expressions(node))
    parts = (part for expr in exprs for part in s.subexpressions(expr))
    return any(isinstance(part, s.Call) and not part.user and part.name.startswith(_SOLVERS) for part in parts)


def _rejecting(functions: tuple[s.Function, ...]) -> frozenset[str]:
    """Name the user's functions that hold a `reject`, or that call another of the user's functions."""

    def may_reject(node: s.Statement) -> bool:
        calls = (part for expr in s.expressions(node) for part in s.subexpressions(expr))
        return getattr(node, "keyword", "") == "reject" or any(isinstance(part, s.Call) and part.user for part in calls)

    return frozenset(function.name for function in functions if any(map(may_reject, s.statements(function.body))))


def _unproved(node: s.Call, ranges: Ranges, rejecting: frozenset[str]) -> Iterator[tuple[str, s.Expr, bool]]:
    name, args = node.name, node.args
    if name == "T[]" or (name == "log_diff_exp" and not node.user and all(map(recognise, args))):
        return
    if use := recognise(node):
        for at, (kind, arg) in enumerate(zip(use.rule.arguments.split(), args[1:], strict=True)):
            if not _valid(kind, arg, args[at], ranges):
                yield f"argument {at + 1} of `{use.family}` is {_IN_WORDS.get(kind, kind)}", arg, kind != "positive"
    elif node.user or name.startswith(_SOLVERS):
        # A solver's own failures are numerical, and say nothing of the model that was meant.
        if node.user or any(isinstance(arg, s.Name) and arg.name in rejecting for arg in args):
            yield f"`{name}` gives a number", node, True
    else:
        yield from _outside_domain(node, ranges)


def _outside_domain(node: s.Call, ranges: Ranges) -> Iterator[tuple[str, s.Expr, bool]]:
    name, args = node.name, node.args
    if name in UNARY and len(args) == 1:
        if not ranges.inside(args[0], UNARY[name].domain):
            yield f"`{name}` stays within its domain", args[0], UNARY[name].domain != POSITIVE
    elif name == ".^":
        if args[1].type.base != "int" and not ranges.inside(args[0], POSITIVE):
            yield "a power has a positive base", args[0], False
    elif name in ("cholesky_decompose", "inverse_spd", "mdivide_left_spd", "log_determinant_spd"):
        if not ranges.is_a(args[0], "covariance"):
            yield f"the matrix in `{name}` is positive definite", args[0], True
    elif name in GP_COVARIANCES:
        for scale in args[-2:]:
            if not ranges.inside(scale, POSITIVE):
                yield f"the scales of `{name}` are positive", scale, False
    elif name not in _TOTAL and not name.startswith("."):
        yield f"`{name}` gives a number", node, True


def _valid(kind: str, arg: s.Expr, before: s.Expr, ranges: Ranges) -> bool:
    match kind:
        case "real" | "vector" | "matrix":
            return True
        case "positive" | "positives" | "probability":
            return not varies(arg) or ranges.inside(arg, UNIT if kind == "probability" else POSITIVE)
        case "above":
            return not (varies(arg) or varies(before)) or ranges.in_order(before, arg)
        case "degrees":
            return not varies(arg)
    return ranges.is_a(arg, kind)


def _supports(prior: Prior) -> dict[Variable, Range]:
    """Return the range to which its priors confine each variable that has a plain density on every cell."""
    supports: dict[Variable, Range] = {}
    for factor in prior.factors:
        low, high = supports.get(factor.variable, (INF, -INF))
        ends: Range = -INF, INF
        if factor.kind is FactorKind.DENSITY and factor.applied and not factor.steps:
            with contextlib.suppress(Unknown):  # the whole line is always a safe answer
                if not any(map(varies, (*factor.applied.use.support, *factor.applied.use.limits))):
                    (first, last), (least, most) = factor.applied.window(), factor.applied.support()
                    ends = np.maximum(first, least).min(), np.minimum(last, most).max()
        supports[factor.variable] = min(low, ends[0]), max(high, ends[1])
    return supports


def check_constants(term: Term) -> None:
    """Raise a doubt about a constant scale or shape that Stan would refuse at every draw."""
    if term.applied is None or term.trouble:
        return
    use = term.applied.use
    for at, (kind, view) in enumerate(zip(use.rule.arguments.split(), term.applied.arguments, strict=True), 1):
        with contextlib.suppress(Unknown):
            least = view.constants().min() if kind == "positive" and not varies(view.expr) else INF
            if least < 0 or (least == 0 and not use.rule.discrete):
                message = (
                    f"Argument {at} of `{use.family}` is {least:g}, but must be positive. To fix a parameter at a "
                    "value, leave it out of the program."
                )
                raise Doubt(Code.INVALID_ARGUMENT, message, term.place)
