"""The quadrature: a cell that stands alone is integrated numerically, with every term on it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import ambiguity
from stancompare.audit.doubts import Doubted
from stancompare.audit.prior.elimination import Cells, Eliminated, Factors
from stancompare.audit.prior.kernels import POINTS, Kernel, may_overflow, on_one_cell, safe_to_integrate, shape_key
from stancompare.audit.prior.quadrature import integrate
from stancompare.audit.prior.record import Factor, FactorKind, Improper, MassPart
from stancompare.evidence.bounds import within
from stancompare.findings import Code
from stancompare.language.syntax import INT
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.functions import INF
from stancompare.symbolic.graph import carries
from stancompare.symbolic.names import cell_names
from stancompare.symbolic.random_points import bounds

FAR = np.outer([-1, 1], np.geomspace(20, 1e8, 8)).reshape(1, -1)
MOST_INTEGRALS = 500


def quadrature(cells: Cells, factors: Factors) -> Eliminated:
    """Integrate the terms on some cells of one parameter. If some may be likelihood, give only the doubts."""
    env, variable, ids = cells.env, cells.variable, cells.ids
    low, high = (end[:, 0] for end in bounds(factors.trial, variable, cells.positions))
    stated = [(density.term, density.path.rows[np.isin(density.path.ids, ids)]) for density in factors.stated_on(cells)]
    kernels = [on_one_cell(term.take(np.unique(rows))) for term, rows in stated if len(rows)]
    kernels += [kernel for kernel in map(Kernel.as_written, factors.kernels) if np.isin(kernel.ids, ids).any()]
    if not all(safe_to_integrate(kernel.term) for kernel in kernels):
        raise Unknown("the mass of a hand-written prior that may have spikes, steps or waves")

    def log_density(x: Array, of: Array, some: list[Kernel] = kernels) -> Array:
        with np.errstate(invalid="ignore"):
            return np.sum([kernel.at(env, variable, x, of) for kernel in some], axis=0)

    def of_cell(row: int, x: Array) -> Array:
        return log_density(x[None], ids[row : row + 1])[0]

    near, distant = (within(free, low[:, None], high[:, None]) for free in (POINTS, FAR))
    heights = log_density(near, ids)
    # Cells whose kernels are the same function are integrated once. Only numbers can show that they are.
    distinct = np.where(np.isfinite(heights).sum(axis=1) < 3, ids, 0)
    signatures = np.nan_to_num(np.column_stack([low, high, distinct, heights, log_density(distant, ids)]))
    _, first, kind = np.unique(signatures, axis=0, return_index=True, return_inverse=True)
    if len(first) > MOST_INTEGRALS:
        raise Unknown(f"over {MOST_INTEGRALS} different hand-written priors on `{variable.name}`")
    overflows = any(may_overflow(kernel.term) for kernel in kernels)
    integrals = [integrate(partial(of_cell, row), low[row], high[row], may_overflow=overflows) for row in first]
    log_masses = np.array([integral.log_mass for integral in integrals])[kind.ravel()]

    along_range = partial(log_density, np.sort(np.hstack([near, distant]), axis=1), ids)
    if not _is_normalised(kernels, log_masses.sum(), factors) and (
        doubts := _doubts(cells, kernels, along_range, factors)
    ):
        return Eliminated(doubts=doubts)
    place, result = kernels[-1].term.place, Eliminated()
    for at, (row, integral) in enumerate(zip(first, integrals, strict=True)):
        alike = kind.ravel() == at
        if integral.log_mass < INF:
            result.factors.append(
                Factor(FactorKind.REMAINDER, variable, ids[alike, None], integral=integral, place=place)
            )
            continue
        shareable = np.isfinite(heights[row, 0])
        shape = shape_key(low[alike], high[alike], heights[alike] - heights[alike, :1]) if shareable else None
        result.add_improper(Improper(variable, ids[alike], Code.IMPROPER_PRIOR, place, shape, heights[alike, 0].sum()))
    bounding = any(k.sources is not None and np.isin(k.sources, factors.cut_by_parent).any() for k in kernels)
    beside = "the priors that it bounds" if bounding else "every term on it"
    reason = f"The prior of {cell_names(env, ids)}, with {beside}, does not integrate to 1."
    log_mass = float(log_masses[log_masses < INF].sum())
    result.parts.append(MassPart(Code.INTEGRATED_PRIOR, log_mass, reason, place, alone=variable))
    return result


def _is_normalised(kernels: list[Kernel], log_mass: float, factors: Factors) -> bool:
    """Tell whether several terms, with the constants beside them, have a mass of 1, as only a prior would."""
    places = {kernel.term.place for kernel in kernels}
    constants = [term.values(factors.trial)[:, 0].sum() for term in factors.roles.constants if term.place in places]
    return len(kernels) + len(constants) > 1 and abs(log_mass + sum(constants)) < 1e-6


def _doubts(
    cells: Cells, kernels: list[Kernel], heights: Callable[[list[Kernel]], Array], factors: Factors
) -> list[Doubted]:
    """Doubt the terms on these cells that could also be part of the likelihood."""
    written = [kernel for kernel in kernels if kernel.sources is None]
    densities = [kernel for kernel in written if kernel.term.is_density or ambiguity.is_declared_prior(kernel.term)]
    with_prior = [kernel.ids for kernel in densities if not (kernel.term.effect and kernel.term.effect.jacobian)]
    has_prior = np.concatenate([cells.ids[:0], *with_prior])
    if len(np.unique(has_prior)) < len(has_prior) and not factors.named_outcome:
        for kernel in densities:
            if ambiguity.may_be_measurement(kernel.term):
                raise ambiguity.prior_or_likelihood(kernel.term, cells.variable)
    by_hand, doubts = [kernel for kernel in written if kernel not in densities], []
    for place in dict.fromkeys(kernel.term.place for kernel in by_hand):
        statement = [kernel for kernel in by_hand if kernel.term.place == place]
        terms, added = tuple(kernel.term for kernel in statement), heights(statement)
        # A parameter that has a prior already needs no other, so a further term may be anything.
        extra = any(np.isin(kernel.ids, has_prior).any() for kernel in statement)
        censors = any(ambiguity.may_be_censoring(term, added, cells.ids, factors.roles) for term in terms)
        if extra or censors or any(map(_counts_observations, statement)):
            doubts.append(Doubted(ambiguity.prior_or_likelihood(terms[0], cells.variable).finding, terms))
    return doubts


def _counts_observations(kernel: Kernel) -> bool:
    """Tell whether a term is added several times to one cell, or is weighted by a count, as `-N * log(sigma)` is."""
    term = kernel.term
    counts = carries(term.view.expr) | (term.counted_by if len(kernel.ids) == 1 else frozenset())
    return len(np.unique(kernel.ids)) < len(kernel.ids) or any(variable.type == INT for variable in counts)
