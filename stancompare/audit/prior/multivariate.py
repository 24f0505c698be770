"""Check a multivariate prior on free parameters, whose variate may join several, as in `[a[j], b[j]]'`."""

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.audit.prior.record import Factor, FactorKind
from stancompare.audit.prior.truncation import image
from stancompare.audit.roles import StatedPrior
from stancompare.findings import Code
from stancompare.symbolic.names import cell_names
from stancompare.symbolic.terms import Term
from stancompare.symbolic.transforms import Path, paths
from stancompare.symbolic.views import Environment


def multivariate_factors(term: Term, path: Path, stated: list[StatedPrior], trial: Environment) -> list[Factor]:
    """Return the factors of a path's cells. Raise a doubt unless the term's cells fill the whole space."""
    rows = np.unique(path.rows)
    applied = term.call.take(rows)
    row, elements = applied.variate.elements()
    whole = elements.n == sum(
        np.isin(statement.path.rows, rows).sum() for statement in stated if statement.term is term
    )
    low, high = image(path, trial) or (0, 0)
    bounded = np.isfinite(low).any() or np.isfinite(high).any()
    if applied.use.rule.variate not in ("vector", "matrix") or not whole or bounded:
        names = cell_names(trial, path.ids)
        message = f"`{applied.use.family}` is not normalised over the range that {names} is declared to have."
        raise Doubt(Code.CONSTRAINED_PRIOR, message, term.place)

    ids: Array = np.full(elements.n, -1)
    for route in paths(elements):
        if not route.steps:
            ids[route.rows] = route.ids
    if (ids < 0).any():
        return [Factor(FactorKind.UNDRAWABLE, path.variable, path.ids[:, None], place=term.place)]
    factors, lengths = [], np.bincount(row)
    for length in np.unique(lengths):  # a factor's rows are of one length
        alike, cells = np.flatnonzero(lengths == length), ids[lengths[row] == length].reshape(-1, length)
        leads = np.isin(cells[:, 0], path.ids)
        rest = np.intersect1d(path.ids, cells[~leads])
        factors += [
            Factor(FactorKind.DENSITY, path.variable, cells[leads], applied.take(alike[leads]), place=term.place),
            Factor(FactorKind.PART, path.variable, rest[:, None], place=term.place),
        ]
    return [factor for factor in factors if len(factor.ids)]
