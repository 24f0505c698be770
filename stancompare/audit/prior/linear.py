"""The change of variables: densities of as many linear functions as there are cells.

If z = A x + b and each z has a density, the mass is 1 / |det A|, times the probability of the range that z can reach.
"""

from dataclasses import replace

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.prior.constrained import blocks
from stancompare.audit.prior.elimination import Cells, Eliminated, Factors
from stancompare.audit.prior.joint import JointPrior, is_smooth
from stancompare.audit.prior.polynomials import Coordinates, is_linear
from stancompare.audit.prior.record import MassPart
from stancompare.audit.prior.truncation import log_kept, quantiles
from stancompare.findings import Code
from stancompare.language import syntax as s
from stancompare.symbolic.distributions import Argument
from stancompare.symbolic.evaluate import Applied
from stancompare.symbolic.functions import INF
from stancompare.symbolic.graph import call, reads
from stancompare.symbolic.names import named
from stancompare.symbolic.terms import Term
from stancompare.symbolic.transforms import Path
from stancompare.symbolic.views import Environment


def linear_map(cells: Cells, factors: Factors) -> Eliminated | None:
    """Integrate out cells whose prior is stated on an invertible linear map of them."""
    joint = JointPrior.of(cells, factors)
    if joint is None or not all(term.is_density and (term.coefficient == 1).all() for term in joint.terms):
        return None
    terms = [_centred(term, cells) for term in joint.terms]
    if not all(_is_density_of_map(term, cells) for term in terms):
        return None
    variates, coordinates = [term.call.variate.elements()[1] for term in terms], Coordinates.of(cells)
    size = coordinates.basis.shape[1]
    if sum(variate.n for variate in variates) != size or not is_smooth(variates):
        return None
    moves = any(reads(variate.expr) & joint.parents for variate in variates)
    points = joint.trial_points()[: None if moves else 1]
    maps = [np.vstack([coordinates.coefficients(variate, point) for variate in variates]) for point in points]
    if not all(np.isfinite(matrix).all() and _is_invertible(matrix[:, :-1]) for matrix in maps):
        return None
    log_masses = [-np.linalg.slogdet(matrix[:, :-1])[1] for matrix in maps]
    cancelled = joint.cancelled(log_masses) if moves else (log_masses[0], [])
    ends = _range(cells, coordinates, maps[0])
    if cancelled is None or ends is None or (moves and np.isfinite(ends).any()):
        return None

    log_mass, companions = cancelled
    ranges = np.split(ends[:, :, None], np.cumsum([variate.n for variate in variates])[:-1], axis=1)
    for term, (low, high) in zip(terms, ranges, strict=True):
        if not term.call.use.rule.ranks[0]:
            path = Path(np.arange(term.n), cells.in_order[0], np.full(term.n, cells.ids[0]))
            log_mass += log_kept(term, path, factors.trial, [], (low, high)).sum()
        elif np.isfinite([low, high]).any():
            return None

    def sampler(env: Environment, rng: np.random.Generator) -> Array:
        drawn = [
            quantiles(term.call.within(env), rng.random((term.n, env.width)), low, high)
            for term, (low, high) in zip(terms, ranges, strict=True)
        ]
        origin = coordinates.origin({parent: env.parameters[parent] for parent in joint.parents}, env.width)
        shifted = [z - variate.within(origin).values() for z, variate in zip(drawn, variates, strict=True)]
        return coordinates.basis @ np.linalg.solve(maps[0][:, :-1], np.vstack(shifted))

    fixed_slopes = all(np.allclose(matrix[:, :-1], maps[0][:, :-1], rtol=1e-9) for matrix in maps)
    drawable = fixed_slopes and all(term.call.use.rule.law for term in terms)
    reason = f"The prior of {named(cells.variables)} is stated on a linear map, and does not integrate to 1."
    return Eliminated(
        [MassPart(Code.TRANSFORMED_PRIOR, float(log_mass), reason, joint.place, alone=cells.in_order[0])],
        cells.joint_factors(sampler if drawable else None, joint.parents, joint.place),
        needs=joint.needs(cells),
        used=joint.by_hand + companions,
    )


def _centred(term: Term, cells: Cells) -> Term:
    """Restate `x ~ student_t(nu, m, s)` as `x - m ~ student_t(nu, 0, s)`, if m reads the cells."""
    use, args = term.call.use, list(term.call.use.call.args)
    at = use.rule.centre.position + 1 if isinstance(use.rule.centre, Argument) and not use.limits else 0
    if not at or reads(args[at]).isdisjoint(cells.variables):
        return term
    args[0], args[at] = call("-", args[0], args[at]), s.integer(0)
    use = replace(use, call=s.Call(s.REAL, use.call.name, tuple(args)))
    return replace(term, applied=Applied(use, term.call.view.of(use.call), term.call.element))


def _is_density_of_map(term: Term, cells: Cells) -> bool:
    use = term.call.use
    settings = any(reads(setting) & cells.variables for setting in (*use.call.args[1:], *use.limits))
    return use.rule.variate in ("real", "vector") and is_linear(use.call.args[0], cells.variables) and not settings


def _is_invertible(matrix: Array) -> bool:
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return bool(lengths.all() and np.linalg.cond(matrix / lengths) < 1e11)


def _range(cells: Cells, coordinates: Coordinates, matrix: Array) -> Array | None:
    """Return the ends (2, rows) of each variate's range, or None unless each order constraint limits just one."""
    positive = [np.zeros((0, len(matrix)))]
    for variable in (variable for variable in cells.in_order if variable.declared.constraint.endswith("ordered")):
        values = coordinates.basis[np.searchsorted(cells.ids, blocks(cells.env, variable))]
        positive += [*np.diff(values, axis=1), *(values[:, :1] if variable.declared.constraint != "ordered" else ())]
    ends = np.outer([-INF, INF], np.ones(len(matrix)))
    for weights in np.linalg.solve(matrix[:, :-1].T, np.vstack(positive).T).T:
        rows = np.flatnonzero(np.abs(weights) > 1e-12 * np.abs(weights).max())
        if len(rows) > 1:
            return None
        ends[int(weights[rows[0]] < 0), rows[0]] = matrix[rows[0], -1]
    return ends
