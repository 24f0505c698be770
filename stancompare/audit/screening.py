"""Which hand-written terms can be part of the prior, and which may belong to the likelihood."""

from dataclasses import replace

import numpy as np

from stancompare.audit.doubts import Doubted, Doubts
from stancompare.audit.prior.joint import subject
from stancompare.audit.prior.kernels import hand_written
from stancompare.audit.prior.polynomials import degrees, is_linear_space, joins_cells
from stancompare.audit.roles import StatedPrior, TermRoles
from stancompare.findings import Code, finding
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import ONE
from stancompare.symbolic.dependence import only_parameter
from stancompare.symbolic.distributions import recognise
from stancompare.symbolic.evaluate import Applied
from stancompare.symbolic.graph import Variable, call, carries, reads, scope_operands, selected_by, varies, walk
from stancompare.symbolic.terms import Term
from stancompare.symbolic.trace import Trace
from stancompare.symbolic.transforms import Chooser


def _sizes(traced: Trace) -> frozenset[Variable]:
    dims = (dim for variable in traced.variables for dim in variable.declared.sized.dims)
    return frozenset(variable for dim in dims for variable in reads(dim) if variable.type == s.INT)


def hidden_terms(traced: Trace) -> list[Doubted]:
    """Doubt each call that adds to the target out of the audit's sight, or that reads the target."""
    conditions = (part for effect in traced.rejections for part in scope_operands(effect.scope))
    used = set(walk([*(effect.value for effect in traced.increments), *conditions]))
    seen: set[s.Expr] = set()
    return [
        Doubted(finding(Code.NOT_FOLLOWED, f"The audit cannot follow this use of `{node.name}`.", effect.place))
        for effect in traced.computed
        for node in walk([effect.value], seen=seen)
        if isinstance(node, s.Call)
        and (node.name.endswith(("_lp", "_jacobian")) or (node.name == "target" and node in used))
    ]


def screen_kernels(
    roles: TermRoles, traced: Trace, *, named_outcome: bool, has_log_lik: bool
) -> tuple[TermRoles, s.Place | None]:
    """Keep as kernels only the terms that can be prior. Also give any term for which only `log_lik` can show that."""
    sizes, rests_on_log_lik, kept, doubts = _sizes(traced), None, [], Doubts()
    structural, settled = _structural(roles, sizes), named_outcome or has_log_lik
    for term in roles.kernels:
        with doubts.about(term):
            if term not in structural and _screen(roles, term, sizes, settled) and not named_outcome:
                rests_on_log_lik = term.place
            kept.append(term)
    roles = roles.doubting(doubts)
    # The rest of a hand-written likelihood, such as -N log(sigma), reads no data of its own.
    if partners := [term for term in kept if roles.unknown and like_likelihood(term, roles)]:
        roles = roles.doubting([Doubted(roles.doubts[0].finding, tuple(partners))])
    stated, constants, kernels, doubts = list(roles.stated), list(roles.constants), [], Doubts()
    for term in (term for term in kept if term not in partners):
        with doubts.about(term):
            claimed = np.concatenate([np.zeros(0, np.int64), *(prior.path.ids for prior in stated)])
            if normal := _as_normal(term, Chooser(claimed, frozenset())):
                stated += normal[0]
                constants.append(normal[1])
            else:
                kernels.append(term)
    return replace(roles, stated=stated, constants=constants, kernels=kernels).doubting(doubts), rests_on_log_lik


def like_likelihood(term: Term, roles: TermRoles) -> bool:
    """Tell whether a term reads observations, stands beside one that does, or is added once for each."""
    if term.is_density and any(prior.term is term for prior in roles.stated):
        return False

    def observes(other: Term) -> bool:
        data = {
            variable
            for variable in other.reads | (reads(other.variate) if other.variate else frozenset())
            if not variable.parameter
        }
        return bool(data & roles.observed) or (not roles.observed and any(variable.type != s.INT for variable in data))

    counted = term in roles.kernels and any(variable.type == s.INT for variable in term.counted_by)
    beside = any(observes(other) and (counted or other.place == term.place) for other in roles.unknown)
    return observes(term) or beside


def _structural(roles: TermRoles, sizes: frozenset[Variable]) -> set[Term]:
    """Find the terms whose data only weight and pick a vector's elements, as in `R * a` or among neighbours on a map.

    An observation would be compared with the parameters, and so would add a term of a lower degree.
    """

    def homogeneous_in(term: Term) -> list[frozenset[Variable]]:
        expr, degree = subject(term).expr, 1 if term.is_density else 2
        vectors = [frozenset([variable]) for variable in reads(expr) if is_linear_space(variable)]
        return [vector for vector in vectors if degrees(expr, vector) == {degree}]

    of_likelihood = {share.term.place for share in roles.likelihood.shares}
    candidates = [
        term
        for term in roles.kernels
        if not (term.place in of_likelihood or term.reads & roles.likelihood.variables)
        and (term.variate is None or varies(term.variate))
        and not term.counted_by & (roles.observed - sizes)
    ]
    forms = {t.place for t in candidates if any(joins_cells(subject(t), vector) for vector in homogeneous_in(t))}
    # The statement of a quadratic form may also hold its diagonal, and the logarithms that make up its determinant.
    return {
        term
        for term in candidates
        if term.place in forms and (homogeneous_in(term) or getattr(term.view.expr, "name", "") in ("log", "log1m"))
    }


def _screen(roles: TermRoles, term: Term, sizes: frozenset[Variable], settled: bool) -> bool:
    """Raise a doubt about a term that may belong to the likelihood. True if only `log_lik` can rule that out."""
    likelihood = roles.likelihood
    data = frozenset(variable for variable in term.reads if not variable.parameter)
    if term.is_density and term.applied and varies(term.applied.variate.expr):
        data = frozenset(
            variable for variable in reads(term.applied.variate.expr) | term.counted_by if not variable.parameter
        )
    if term.variate is not None and not varies(term.variate):
        data |= reads(term.variate) - sizes
        settled = False
    expr = term.view.expr
    if isinstance(expr, s.Call) and expr.name == "square" and all(v.parameter for v in carries(expr)):
        data -= selected_by(expr) - term.counted_by - roles.observed  # such as the neighbours in a spatial prior
    beside = any(term.place == share.term.place for share in likelihood.shares)
    if not (beside or data - sizes):
        return False
    if beside or data & roles.observed or not likelihood.shares or not settled:
        raise hand_written(term, data - sizes)
    return True


def _as_normal(term: Term, chooser: Chooser) -> tuple[list[StatedPrior], Term] | None:
    """Restate -c square(e), where e has several parameters, as a standard normal density and a constant."""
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
    return [StatedPrior(density, path) for path in chosen], constant
