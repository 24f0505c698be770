"""Find out whether a program is a mixed model, whose effects can be eliminated."""

from functools import partial

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Analysis
from stancompare.elimination import MixedModel, Reader
from stancompare.evidence.hints import Hints
from stancompare.fitting.compiled import Compiled
from stancompare.fitting.hubs import columns_of
from stancompare.fitting.readings import env_at

FEWEST_EFFECTS, BESIDE_T = 16, 4
"""Among fewer effects a Hessian by differences costs little, but it copes badly with t priors on coefficients."""
MOST_LEFT = 24
"""More unbounded coordinates outside the design are effects of another kind, which would make poor hubs."""


def mixed_model(analysis: Analysis | None, compiled: Compiled, hints: Hints) -> MixedModel | None:
    units, density = compiled.pointwise, compiled.open()
    if analysis is None or analysis.rest is None or units is None:
        return None
    # Where every argument of a likelihood is positive, the scales of effects are taken for its own.
    if not hints.funnels and len(np.intersect1d(hints.noise, hints.constrained)) < 2:
        return None
    columns, rough = columns_of(density.unconstrained_names()), set(hints.rough) | set(hints.constrained)
    variables = (variable for variable in analysis.traced.parameters if variable.name in columns)
    free = frozenset(variable for variable in variables if rough.isdisjoint(columns[variable.name]))

    def log_likelihood(points: Array) -> Array:
        return np.vstack([units.of_units(block) for block in compiled.terms(points)])

    design = Reader(analysis, columns, partial(env_at, analysis, density), units.cells, log_likelihood).design(free)
    if design is None or len(np.unique(design.effects)) < (BESIDE_T if len(design.priors.columns) else FEWEST_EFFECTS):
        return None
    left = np.setdiff1d(np.arange(density.dimension), [*design.effects, *hints.hubs, *hints.constrained])
    mixed = MixedModel.of(design) if len(left) <= MOST_LEFT else None
    return mixed if mixed and (hints.funnels or mixed.layout.count > 1) else None
