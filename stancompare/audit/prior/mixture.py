"""The finite sum: the mass of a mixture prior is the weighted sum of its components' masses."""

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.audit.likelihood.mixtures import weigh
from stancompare.audit.prior.elimination import Cells, Eliminated, Factors
from stancompare.audit.prior.record import Factor, FactorKind, MassPart
from stancompare.audit.prior.truncation import log_kept
from stancompare.findings import Code
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.graph import reads
from stancompare.symbolic.names import cell_names
from stancompare.symbolic.ordering import Dependency
from stancompare.symbolic.random_points import same
from stancompare.symbolic.terms import Term
from stancompare.symbolic.transforms import paths
from stancompare.symbolic.views import join


def finite_sum(cells: Cells, factors: Factors) -> Eliminated:
    """Integrate out those of the cells that the one hand-written term, a mixture, is the prior of."""
    (mixture,), env = factors.by_hand, cells.env
    needs: list[Dependency] = []

    def log_mass_of(component: Term, _: Array) -> tuple[Array, Array, Array] | None:
        applied = component.call
        if not reads(applied.variate.expr):
            return None
        routes = [] if applied.use.rule.ranks[0] else list(paths(applied.variate))
        path = routes[0] if len(routes) == 1 else None
        if not path or path.steps or path.variable.declared.constraint or len(path.rows) != component.n:
            raise Unknown("a mixture prior on anything but plain parameters")
        needs.extend(Dependency(path.ids, view, component.place) for view in applied.arguments + applied.limits)
        return log_kept(component, path, factors.trial, [])[:, None], path.rows, path.ids

    form = weigh([(mixture, np.arange(mixture.n))], mixture.n, log_mass_of, factors.trial, factors.roles.observed)
    if form.uneven or not same(np.exp(form.log_mass), np.exp(form.log_mass[:, :1])).all():
        raise Doubt(Code.MIXTURE, "The mass of this mixture prior depends on the parameters.", mixture.place)
    for owner, weight in form.weights:
        rows, covered = join([owner], [form.owners])
        needs.append(Dependency(form.ids[covered], weight.take(rows), mixture.place))
    reason = f"The mixture prior of {cell_names(env, form.ids)} does not integrate to 1 between its bounds."
    return Eliminated(
        [MassPart(Code.CUT_PRIOR, float(form.log_mass[:, 0].sum()), reason, mixture.place)],
        [
            Factor(FactorKind.UNDRAWABLE, variable, form.ids[mask, None], place=mixture.place)
            for variable, mask in env.variable_of(form.ids)
        ],
        needs=needs,
    )
