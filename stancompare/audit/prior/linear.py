"""Normal terms that tie parameters together, such as a soft sum-to-zero constraint. Their mass is a determinant."""

import math

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.ambiguity import may_be_measurement, prior_or_likelihood
from stancompare.audit.doubts import Doubted, Doubts
from stancompare.audit.prior.record import Factor, FactorKind, MassPart, Prior
from stancompare.audit.roles import TermRoles
from stancompare.findings import Code
from stancompare.language import syntax as s
from stancompare.symbolic.dependence import only_parameter, parameters_of
from stancompare.symbolic.graph import Variable, call, selectors, varies, walk
from stancompare.symbolic.names import named
from stancompare.symbolic.terms import Term
from stancompare.symbolic.views import Environment, View

MOST_ENTRIES = 4_000_000
_ADDING = {"+", "-", "neg", "sum", "cumulative_sum", "{}", "[]", "'", "flat", "repeat", "reverse", "append"}


def settle_gaussian(prior: Prior, roles: TermRoles, doubts: Doubts, *, named_outcome: bool) -> frozenset[Variable]:
    """Give the tied variables whose whole prior is one proper multivariate normal, and note its mass."""
    env = roles.likelihood.env
    ties = [term for term in roles.kernels if _residual(term) and (only_parameter(term.view) == -2).any()]
    tied = frozenset[Variable]().union(*(parameters_of(term.view) for term in ties))
    mixed = {factor.variable for factor in prior.factors}
    if not tied or not all(map(_free, tied)) or tied & mixed:
        return frozenset()
    rows: dict[Term, list[Array]] = {}
    for density in roles.stated:
        if density.path.variable in tied:
            rows.setdefault(density.term, []).append(density.path.rows)
    terms = [term.take(np.unique(np.concatenate(parts))) for term, parts in rows.items()]
    terms += [term for term in roles.kernels if term.reads & tied]
    if any(not _residual(t) or parameters_of(t.view) - tied or t.reads & roles.observed for t in terms):
        return frozenset()
    redundant = sum(term.n for term in terms) > sum(map(env.size, tied))
    if redundant and not named_outcome and (measured := list(filter(may_be_measurement, ties))):
        doubts.append(Doubted(prior_or_likelihood(measured[0], next(iter(tied))).finding, tuple(measured)))
        return frozenset()
    variables = sorted(tied, key=env.offsets.__getitem__)
    if any(match.density in rows for match in roles.renormalised):
        return frozenset()
    if (log_mass := _log_mass(terms, variables, env)) is None:
        return frozenset()
    reason = f"The normal terms on {named(tied)} do not integrate to 1 together."
    prior.pieces.append(MassPart(Code.INTEGRATED_PRIOR, log_mass, reason, ties[0].place, alone=variables[0]))
    for variable in variables:
        cells = env.offsets[variable] + np.arange(env.size(variable))
        prior.factors.append(Factor(FactorKind.UNDRAWABLE, variable, cells[:, None], place=ties[0].place))
    return tied


def _free(variable: Variable) -> bool:
    declared = variable.declared
    return variable.type.plain and not (declared.constraint or declared.lower or declared.upper)


def _residual(term: Term) -> list[View] | None:
    """For a term that is a constant less a square of a linear function: x, or x, its mean and its scale."""
    expr, applied = term.view.expr, term.applied
    if applied and term.is_density and applied.use.family in ("normal", "std_normal") and not applied.limits:
        parts, sign = applied.operands, 1
    elif isinstance(expr, s.Call) and expr.name == "square" and not expr.user:
        parts, sign = [term.view.operand(call(".*", expr.args[0], s.Literal(s.REAL, repr(math.sqrt(2)))))], -1
    else:
        return None
    fits = all(_linear(view.expr) for view in parts[:2]) and not any(varies(view.expr) for view in parts[2:])
    return parts if fits and (sign * term.coefficient > 0).all() else None


def _linear(expr: s.Expr) -> bool:
    for node in walk([expr]):
        if any(map(varies, selectors(node))):
            return False
        if isinstance(node, s.Call) and varies(node):
            moving = [varies(arg) for arg in node.args]
            scaled = (node.name in (".*", "*") and not all(moving)) or (node.name == "./" and not moving[1])
            if node.user or not (scaled or node.name in _ADDING):
                return False
    return True


def _log_mass(terms: list[Term], variables: list[Variable], env: Environment) -> float | None:
    sizes = [env.size(variable) for variable in variables]
    k = sum(sizes)
    if k * max(k, sum(term.n for term in terms)) > MOST_ENTRIES:
        return None
    # The origin, and one step along each axis.
    points = dict(zip(variables, np.split(np.eye(k, k + 1, 1), np.cumsum(sizes)[:-1]), strict=True))
    steps, origin = env.at(points, k + 1), env.at({v: x[:, :1] for v, x in points.items()}, 1)
    blocks = []
    for term in terms:
        x, *law = (view.within(steps).values() for view in _residual(term) or ())
        z = (x - law[0]) / law[1] if law else x
        blocks.append(np.broadcast_to(z * np.sqrt(np.abs(term.coefficient))[:, None], (term.n, k + 1)))
    z = np.vstack(blocks)
    if not np.isfinite(z).all():
        return None
    shift, _, rank, singular = np.linalg.lstsq(z[:, 1:] - z[:, :1], -z[:, 0], rcond=1e-10)
    if rank < k:
        return None
    least = z[:, 0] + (z[:, 1:] - z[:, :1]) @ shift
    height = sum(term.values(origin).sum() for term in terms) + (z[:, 0] @ z[:, 0] - least @ least) / 2
    return float(height + k / 2 * math.log(2 * math.pi) - np.log(singular).sum())
