"""Draw whole outcomes from the model that is taken to be true."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.audit import Analysis, Audit, as_stan_values, replicate, sources
from stancompare.errors import InputError
from stancompare.fitting import compile_model
from stancompare.formulas import drawn_outcomes
from stancompare.planning.assumptions import Assumption, assumed_of, quantities_of
from stancompare.planning.parameters import Parameters, Values
from stancompare.request import Model
from stancompare.stan.toolchain import Machine
from stancompare.symbolic.canonical import Unknown
from stancompare.symbolic.transforms import Chooser


@dataclass(frozen=True)
class Truth:
    """The model whose parameters are drawn. With a pilot, a formula stays on the pilot's rows, as its draws are."""

    model: Model
    assumptions: Sequence[Assumption]
    rows: Mapping[str, Any] = field(default_factory=dict)
    """For a formula, the study's rows as it reads them."""
    posterior: Mapping[str, Array] | None = None
    """The pilot's draws (cells, studies) of each parameter that is not drawn anew."""

    def parameters(self, audit: Audit) -> Parameters:
        if audit.analysis is None or (audit.trusted and self.posterior is None):
            raise InputError(f"Nothing can be drawn from `{self.model.name}`, since the audit cannot follow its prior.")
        quantities = quantities_of(self.model, audit.analysis)
        return Parameters(self.model.name, audit.analysis, quantities, assumed_of(quantities, self.assumptions))

    def outcomes(self, audit: Audit, count: int, rng: np.random.Generator, machine: Machine) -> list[Array]:
        """Draw (studies, values) of each of `outcome_variables`. Where a wide prior overflows, a value is NaN."""
        parameters, model = self.parameters(audit), self.model
        analysis, pilot = parameters.analysis, self.posterior
        try:
            values = parameters.from_prior(count, rng) if pilot is None else parameters.from_pilot(pilot, count, rng)
        except Unknown as unknown:
            raise InputError(f"No truth can be drawn from `{model.name}`, since that would need {unknown}.") from None
        if model.design:
            return [drawn_outcomes(model.design, self.rows, named_variables(analysis, values, count), rng)]
        names = outcome_variables(model, audit)
        if analysis.likelihood.dependent:
            raise InputError(f"The outcome of `{model.name}` cannot be drawn, since its values depend on each other.")
        try:
            return _derived(analysis, names, values, count, rng)
        except Unknown as unknown:
            if len(names) == 1 and (given := _own_replicates(model, audit, names[0], values, count, machine)):
                return given
            advice = f"Draw it as `{names[0]}_rep` in `generated quantities`."
            raise InputError(f"The outcome of `{model.name}` cannot be drawn for {unknown}. {advice}") from None


def outcome_variables(model: Model, audit: Audit) -> list[str]:
    """Name the data that hold the outcome, in an order that all the models share."""
    assert audit.outcome is not None
    return sorted(audit.outcome.names, key=lambda name: model.aliases.get(name, name))


def named_variables(analysis: Analysis, values: Values, count: int) -> dict[str, Array]:
    """Return a formula's parameters and transformed parameters by name, each (studies, ...)."""
    env = analysis.env.at(values, count)
    variables = {variable.name: cells.T.reshape(count, *env.shapes[variable]) for variable, cells in values.items()}
    for name in analysis.traced.quantities.keys() - variables.keys():
        cells = env.view(quantity := analysis.traced.quantities[name]).elements()[1].values()
        variables[name] = np.broadcast_to(cells, (len(cells), count)).T[:, slice(None) if quantity.type.rank else 0]
    return variables


def _derived(analysis: Analysis, names: list[str], values: Values, count: int, rng: np.random.Generator) -> list[Array]:
    env, likelihood = analysis.env, analysis.likelihood
    if not analysis.whole_likelihood:
        raise Unknown("a likelihood that is not recognised")
    cells = np.sort(likelihood.ids)
    components = sources(likelihood, cells, Chooser(np.arange(env.cell_count), frozenset(names)))
    drawn, outcomes = replicate(components, cells, env.at(values, count), rng).values, {}
    for variable, within in env.variable_of(cells):
        outcomes[variable.name] = np.tile(env.data[variable.name].ravel().astype(float), (count, 1))
        outcomes[variable.name][:, cells[within] - env.offsets[variable]] = drawn[:, within]
    return [outcomes[name] for name in names]


def _own_replicates(model: Model, audit: Audit, name: str, values: Values, count: int, machine: Machine) -> list[Array]:
    """Have the program's generated quantities draw the outcome, if they do and it is not censored or transformed."""
    analysis = audit.analysis
    assert analysis is not None
    claims = analysis.likelihood.claims
    if any("censored" in claim.measure or claim.derived or claim.log_jacobian.any() for claim in claims):
        return []
    compiled = compile_model(model, audit, machine)
    blocks = list(compiled.quantities(compiled.open().unconstrain(as_stan_values(values, analysis.env, count))))
    keys = [key for key in (f"{name}_rep", "y_rep") if key in blocks[0]]
    drawn = [np.vstack([block[key].reshape(len(block[key]), -1) for block in blocks]) for key in keys[:1]]
    return [each for each in drawn if each.shape[1] == np.size(model.data[name])]
