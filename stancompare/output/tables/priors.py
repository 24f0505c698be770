"""The tables of sensitivity and of the likelihood analysis. Each is None where it does not apply."""

from stancompare.output import variations
from stancompare.output.tables.evidence import Row, ranked
from stancompare.output.tables.table import EMPTY, Cell, Table, estimate, number
from stancompare.records import Comparison
from stancompare.rounding import NONE, measured, ratio


def sensitivity(result: Comparison) -> Table | None:
    if (found := variations.of_priors(result)) is None:
        return None
    rows: list[Row] = []
    for trace in found.traces:
        steps = {step.at: estimate(step.value, step.mcse) for step in trace.steps}
        rows.append([trace.name, _where(result, trace), *(steps.get(factor, EMPTY) for factor in (0.5, 1, 2))])
    columns = {
        "prior of": "parameter",
        "in": "models",
        "half as wide": "narrower narrower_mcse",
        "as fitted": "fitted fitted_mcse",
        "twice as wide": "wider wider_mcse",
    }
    return Table("Narrower and wider priors", columns, rows, [f"Each entry is the {found.quantity}."], labels=2)


def _where(result: Comparison, trace: variations.Trace) -> Cell:
    names, compared = ", ".join(trace.models), len(result.probabilities or ())
    return Cell(("both" if compared == 2 else "all") if len(trace.models) == compared else names, (names,))


def vary(result: Comparison) -> Table | None:
    if (found := variations.of_constants(result)) is None:
        return None
    rows: list[Row] = []
    for trace in found.traces:
        name = trace.name if found.pair or len(result.models) == 1 else f"{trace.name} in {trace.models[0]}"
        for step in trace.steps:
            rows.append([name, Cell(f"{step.at:g}", (step.at,)), estimate(step.value, step.mcse)])
            if found.pair and step.value is not None:
                rows[-1] += [Cell(ratio(step.value, step.mcse or 0)), step.favoured or "cannot tell"]
            elif found.pair:
                rows[-1] += [EMPTY, EMPTY]
    columns = {"constant": "constant", "value": "value"}
    if not found.pair:
        return Table("Other values of a constant", columns | {"log evidence": "log_evidence mcse"}, rows, labels=2)
    columns |= {"log BF": "log_bf mcse", "Bayes factor": "", "favoured": "favoured"}
    note = f"The Bayes factor is of `{found.pair[0]}` against `{found.pair[1]}`."
    return Table("Other values of a constant", columns, rows, [note], labels=2)


def likelihood(result: Comparison, most: int | None = None) -> Table | None:
    """`most` is for each model."""
    rows: list[Row] = []
    notes = []
    for name, model in ranked(result).items():
        own = list(model.likelihood.parameters.items()) if model.likelihood else []
        for label, one in own[:most]:
            numbers = [Cell(measured(value, one.se), (value,)) for value in (one.estimate, one.se)]
            rows.append([name, label, *numbers, *(_interval(i, one.se) for i in (one.interval_95, one.interval_9999))])
        if most and len(own) > most:
            notes.append(f"Of `{name}`, the first {most} are shown. results.json has more.")
    if any(isinstance(cell, Cell) and "open" in cell.text for row in rows for cell in row):
        notes.append("An open end is one that the likelihood does not close.")
    columns = {
        "model": "model",
        "parameter": "parameter",
        "estimate": "estimate",
        "standard error": "se",
        "95% interval": "lower_95 upper_95",
        "99.99% interval": "lower_9999 upper_9999",
    }
    return Table("Maximum likelihood, with profile intervals", columns, rows, notes, labels=2) if rows else None


def _interval(ends: tuple[float | None, float | None] | None, se: float | None) -> Cell:
    if ends is None:
        return Cell(NONE)
    return Cell(" to ".join("open" if end is None else measured(end, se) for end in ends), ends)


def laplace_terms(result: Comparison) -> Table | None:
    rows: list[Row] = []
    for name, model in ranked(result).items():
        if model.evidence.status == "ok" and model.likelihood and (terms := model.likelihood.terms):
            parts = [terms.log_likelihood, terms.log_prior, terms.dimension, terms.information]
            rows.append([name, *(number(value, 2) for value in (*parts, sum(parts[1:]), sum(parts)))])
    columns = {
        "model": "model",
        "fit": "log_likelihood",
        "prior": "log_prior",
        "dimension": "dimension",
        "information": "information",
        "complexity": "complexity",
        "total": "laplace_mle",
    }
    note = "Complexity is the sum of prior, dimension and information. The total is fit plus complexity."
    return Table("The four terms of Laplace's approximation", columns, rows, [note]) if rows else None
