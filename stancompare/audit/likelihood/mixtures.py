"""Find the total probability that a sum of terms gives to the cells it covers, through any nesting of mixtures."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from stancompare.arrays import Array
from stancompare.audit.doubts import Doubt
from stancompare.findings import Code
from stancompare.language import syntax as s
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.evaluate import totals
from stancompare.symbolic.functions import INF
from stancompare.symbolic.graph import Carried, walk
from stancompare.symbolic.random_points import same
from stancompare.symbolic.terms import UNASKED, Splitter, Term, has_density, whole_term
from stancompare.symbolic.views import Environment, View, keys

Mass = Callable[[Term, Array], tuple[Array, Array, Array] | None]
"""A density term and each row's owner -> its log mass for each row, and the rows and ids of the cells that it covers.
None makes the term a mere weight."""


@dataclass
class TotalProbability:
    """This holds the total probability of several sums of terms. A row's owner is the sum that it belongs to."""

    log_mass: Array
    """(owners, width)."""
    owners: Array
    ids: Array
    """The cells that each owner covers, as pairs with `owners`."""
    weights: list[tuple[Array, View]] = field(default_factory=list)
    """Every term that is no density, with the owner of each row."""
    uneven: bool = False
    """Whether the components of a mixture cover different cells."""


def weigh(
    terms: list[tuple[Term, Array]], n: int, mass: Mass, trial: Environment, observed: frozenset
) -> TotalProbability:
    """Find the total probability of each of `n` sums, given terms with the owner of each row."""
    form = TotalProbability(np.zeros((n, trial.width)), np.zeros(0, np.int64), np.zeros(0, np.int64))
    for term, owner in terms:
        if term.trouble:
            raise term.trouble
        if term.is_mixture:
            inner = _mixture(term, lambda part, rows: mass(part, owner[rows]), trial, observed)  # noqa: B023
            covered: tuple[Array, Array, Array] | None = inner.log_mass, inner.owners, inner.ids
            form.weights += [(owner[rows], view) for rows, view in inner.weights]
            form.uneven |= inner.uneven
        else:
            covered = mass(term, owner) if term.is_density else None
        if covered is None:
            if any(isinstance(node, Carried) and has_density(node) for node in walk([term.view.expr])):
                raise Unknown("this recursion over densities")
            form.log_mass += totals(term.values(trial), owner, n)
            form.weights.append((owner, term.view))
            continue
        log_mass, rows, ids = covered
        if (term.coefficient != 1).any():
            raise weighted(term)
        form.log_mass += totals(log_mass, owner, n)
        form.owners, form.ids = np.append(form.owners, owner[rows]), np.append(form.ids, ids)
    if len(np.unique(keys([form.owners, form.ids], len(form.ids)))) < len(form.ids):
        raise Doubt(Code.USED_TWICE, "This term gives one observation two densities.", terms[0][0].place)
    return form


def weighted(term: Term) -> Doubt:
    message = (
        "This statement multiplies a log density by a weight, so the density no longer integrates to 1. "
        "If the weights count repeated observations, give each observation a row of its own."
    )
    return Doubt(Code.WEIGHTED, message, term.place)


def _mixture(term: Term, mass: Mass, trial: Environment, observed: frozenset) -> TotalProbability:
    """Weigh `log_sum_exp`, or `hmm_marginal`, which mixes each column with weights that Stan holds to a sum of 1."""
    assert isinstance(term.view.expr, s.Call)
    densities, *chain = term.view.expr.args
    row, components = term.view.of(densities).elements()
    parts = Splitter(observed).split(whole_term(components, term.place))
    if any((part.asked != UNASKED).any() or part.counted_by & observed for part in parts):
        raise Unknown("a mixture whose components are chosen by the outcome")
    owned = [(part, part.parent) for part in parts]
    form = weigh(owned, components.n, lambda part, rows: mass(part, row[rows]), trial, observed)
    _, start, mixed = np.unique(keys([row, *components.at[1:]] if chain else [row], len(row)), True, True)
    _, first, count = np.unique(keys([mixed[form.owners], form.ids], len(form.ids)), True, return_counts=True)
    uneven = form.uneven or bool((count != np.bincount(mixed)[mixed[form.owners][first]]).any())
    weights = [(row[rows], view) for rows, view in form.weights]
    if chain:
        if not same(np.exp(form.log_mass - form.log_mass[start][mixed]), 1.0).all():
            raise Unknown("a hidden Markov model whose states' densities have different total probabilities")
        log_mass = totals(form.log_mass[start], row[start], term.n)
        weights += [(np.arange(term.n), term.view.of(part)) for part in chain]
    else:
        with np.errstate(invalid="ignore"):
            log_mass = totals(form.log_mass, row, term.n, np.logaddexp, -INF)
    return TotalProbability(log_mass, row[form.owners][first], form.ids[first], weights, uneven)
