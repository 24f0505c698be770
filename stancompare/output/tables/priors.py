"""Build the tables of sensitivity and of the likelihood analysis. Each is None where it does not apply."""

from stancompare.comparison import width_curves
from stancompare.output import variations
from stancompare.output.tables.evidence import Row, ranked
from stancompare.output.tables.table import EMPTY, Cell, ResultTable, estimate, number, same_keys
from stancompare.records import Comparison, Curve
from stancompare.rounding import NONE, measured, ratio


def sensitivity(result: Comparison) -> ResultTable | None:
    if (varied := variations.of_priors(result)) is None:
        return None
    rows: list[Row] = []
    for curve in varied.curves:
        cells = {point.at: estimate(point.log_bf, point.mcse) for point in curve.points}
        rows.append([curve.name, _where(result, curve), *(cells.get(factor, EMPTY) for factor in (0.5, 1, 2))])
    columns = {"prior of": "parameter", "in model": "models", "half as wide": "narrower narrower_mcse"}
    columns |= {"as fitted": "fitted fitted_mcse", "twice as wide": "wider wider_mcse"}
    return ResultTable("Narrower and wider priors", columns, rows, [f"Each entry is the {varied.quantity}."], labels=2)


def widths(result: Comparison) -> ResultTable | None:
    rows: list[Row] = [
        [curve.of, curve.prior, Cell(f"{point.at:.3g}", (point.at,)), estimate(point.log_bf, point.mcse)]
        for curve in width_curves(result)
        for point in curve.points
    ]
    columns = {"of": "of", "prior of": "prior", "times as wide": "factor", "log Bayes factor": "log_bf mcse"}
    return ResultTable("Bayes factors by a prior's width", columns, rows, labels=3) if rows else None


def _where(result: Comparison, curve: Curve) -> Cell:
    names, compared = ", ".join(curve.models), len(result.probabilities or ())
    if len(curve.models) > 3 and len(curve.models) != compared:
        return Cell(f"{len(curve.models):,} models", (names,))
    return Cell(("both" if compared == 2 else "all") if len(curve.models) == compared else names, (names,))


def vary(result: Comparison) -> ResultTable | None:
    if (varied := variations.of_constants(result)) is None:
        return None
    rows: list[Row] = []
    for curve in varied.curves:
        name = curve.name if varied.pair or len(result.models) == 1 else f"{curve.name} in {curve.models[0]}"
        for point in curve.points:
            rows.append([name, Cell(f"{point.at:g}", (point.at,)), estimate(point.log_bf, point.mcse)])
            if varied.pair and point.log_bf is not None:
                rows[-1] += [Cell(ratio(point.log_bf, point.mcse or 0)), point.favoured or "cannot tell"]
            elif varied.pair:
                rows[-1] += [EMPTY, EMPTY]
    columns = {"constant": "constant", "value": "value"}
    if not varied.pair:
        columns["log marginal likelihood"] = "log_evidence mcse"
        return ResultTable("Other values of a constant", columns, rows, labels=2)
    columns |= {"log Bayes factor": "log_bf mcse", "Bayes factor": "", "favoured": "favoured"}
    note = f"The Bayes factor is of `{varied.pair[0]}` against `{varied.pair[1]}`."
    return ResultTable("Other values of a constant", columns, rows, [note], labels=2)


def likelihood(result: Comparison, most: int | None = None) -> ResultTable | None:
    """Show the maximum likelihood estimates, at most `most` for each model."""
    rows: list[Row] = []
    notes = []
    for name, model in ranked(result).items():
        maxima = list(model.likelihood.parameters.items()) if model.likelihood else []
        for label, mle in maxima[:most]:
            numbers = [Cell(measured(value, mle.se), (value,)) for value in (mle.estimate, mle.se)]
            intervals = [_interval(ends, mle.se) for ends in (mle.interval_95, mle.interval_9999)]
            rows.append([name, label, *numbers, *intervals])
        if most and len(maxima) > most:
            notes.append(f"Of `{name}`, the first {most} are shown. results.json has more.")
    if any(isinstance(cell, Cell) and len(cell.values) == 2 and None in cell.values for row in rows for cell in row):
        notes.append("An end is open where the likelihood never falls far enough to bound the interval.")
    columns = same_keys("model", "parameter", "estimate") | {"standard error": "se"}
    columns |= {"95% interval": "lower_95 upper_95", "99.99% interval": "lower_9999 upper_9999"}
    is_profiled = any(isinstance(cell := row[-1], Cell) and cell.values for row in rows)
    title = f"Maximum likelihood{', with profile intervals' if is_profiled else ''}"
    return ResultTable(title, columns, rows, notes, labels=2) if rows else None


def _interval(ends: tuple[float | None, float | None] | None, se: float | None) -> Cell:
    if ends is None:
        return Cell(NONE)
    return Cell(" to ".join("open" if end is None else measured(end, se) for end in ends), ends)


def laplace_terms(result: Comparison) -> ResultTable | None:
    rows: list[Row] = []
    for name, model in ranked(result).items():
        if model.evidence.status == "ok" and model.likelihood and (terms := model.likelihood.terms):
            parts = [terms.log_likelihood, terms.log_prior, terms.dimension, terms.information]
            rows.append([name, *(number(value, 2) for value in (*parts, sum(parts[1:]), sum(parts)))])
    columns = {"model": "model", "fit": "log_likelihood", "prior": "log_prior"}
    columns |= same_keys("dimension", "information", "complexity") | {"total": "laplace_mle"}
    note = "Complexity is the sum of prior, dimension and information. The total is fit plus complexity."
    return ResultTable("The four terms of Laplace's approximation", columns, rows, [note]) if rows else None
