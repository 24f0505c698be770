"""Which hand-written terms can be part of the prior, and which may belong to the likelihood."""

from dataclasses import replace

import numpy as np

from stancompare.audit.ambiguity import is_declared_prior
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
    forms = [term for term in roles.kernels if _data_are_structure(term, roles, sizes)]
    # A user's density of such a form may hold its determinant too, with the same data.
    declared = {term.place for term in forms if is_declared_prior(term)}
    for term in roles.kernels:
        with doubts.about(term):
            structural = term in forms or (term.place in declared and is_declared_prior(term))
            if structural and not term.reads & roles.likelihood.variables and not _is_beside_likelihood(term, roles):
                kept.append(term)
                continue
            if _screen(roles, term, sizes, named_outcome or has_log_lik) and not named_outcome:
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


def _data_are_structure(term: Term, roles: TermRoles, sizes: frozenset[Variable]) -> bool:
    """Tell whether data only weight and pick the elements of a vector, as in `R * a` or among neighbours in a map.

    An observation would be compared with the parameters, and so would add a term of a lower degree.
    """
    view, degree = subject(term), 1 if term.is_density else 2
    if term.counted_by & roles.observed or (term.variate is not None and not varies(term.variate)):
        return False
    if not is_declared_prior(term) and any(
        not v.parameter and v.type.rank for v in term.counted_by - sizes - selected_by(view.expr)
    ):
        return False
    vectors = [frozenset([variable]) for variable in reads(view.expr) if is_linear_space(variable)]
    return any(degrees(view.expr, vector) == {degree} and joins_cells(view, vector) for vector in vectors)


def _is_beside_likelihood(term: Term, roles: TermRoles) -> bool:
    return any(term.place == share.term.place for share in roles.likelihood.shares)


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
    beside = _is_beside_likelihood(term, roles)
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
