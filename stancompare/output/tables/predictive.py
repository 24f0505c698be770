"""Build the tables of predictive checks and of model averaging. Each is None where it does not apply."""

import math
from typing import NamedTuple

from stancompare.comparison import is_calibrated, loo_probabilities
from stancompare.output.tables.evidence import SUMMARY, Row, ranked, summarised
from stancompare.output.tables.table import Cell, ResultTable, same_keys
from stancompare.records import Comparison
from stancompare.rounding import NONE, measured, share
from stancompare.wording import joined

AVERAGE = "(average)"
EXTREME = 0.01


def checks(result: Comparison) -> ResultTable | None:
    rows: list[Row] = []
    for name, model in ranked(result).items():
        model_checks = model.predictive.checks if model.predictive else []
        spread = next((check.observed for check in model_checks if check.statistic == "sd"), 0)
        for check in model_checks:
            precision = spread / 10 if check.statistic in ("mean", "sd", "minimum", "maximum") else 0.1
            observed = measured(check.observed, precision) if check.observed % 1 else f"{check.observed:.12g}"
            shares = [Cell(share(value), (value,)) for value in (check.prior, check.posterior)]
            rows.append([name, check.statistic, Cell(observed, (check.observed,)), *shares])
    columns = same_keys("model", "statistic", "observed")
    columns |= {"prior predictive": "prior", "posterior predictive": "posterior"}
    note = (
        "Each predictive p-value is the share of simulated data sets in which the statistic is larger than observed. "
        "Near 0 or 1, the model seldom produces such data."
    )
    return ResultTable("Predictive checks", columns, rows, [note], labels=2) if rows else None


class Misfit(NamedTuple):
    statistics: tuple[str, ...]
    """The model's replicates miss these."""
    is_miscalibrated: bool

    def predicate(self, *, plural: bool = False) -> str:
        does, makes = ("do", "make") if plural else ("does", "makes")
        faults = [f"{does} not reproduce the data's {joined(self.statistics)}"] if self.statistics else []
        return ", and ".join(faults + [f"{makes} poorly calibrated LOO predictions"] * self.is_miscalibrated)


def misfits(result: Comparison) -> dict[str, Misfit]:
    """Say what is amiss with each model whose predictions are unlike the data."""
    every = {}
    for name, model in ranked(result).items():
        checks, probabilities = model.predictive.checks if model.predictive else [], loo_probabilities(model)
        missed = tuple(check.statistic for check in checks if _extreme(check.posterior))
        every[name] = Misfit(missed, probabilities is not None and not is_calibrated(probabilities))
    return {name: misfit for name, misfit in every.items() if any(misfit)}


def _extreme(value: float | None) -> bool:
    return value is not None and min(value, 1 - value) < EXTREME


def quantiles(result: Comparison) -> dict[str, dict[str, float]]:
    """Return the quantiles of one new observation, under each model and then under their average."""
    averaging = result.averaging
    return (
        {}
        if averaging is None
        else averaging.predictive | ({AVERAGE: averaging.averaged} if averaging.averaged else {})
    )


def shown_quantiles(by_level: dict[str, float]) -> dict[str, str]:
    if not any(value % 1 for value in by_level.values()):
        return {level: f"{value:.0f}" for level, value in by_level.items()}
    return {level: measured(value, by_level["0.75"] - by_level["0.25"]) for level, value in by_level.items()}


def prediction(result: Comparison) -> ResultTable | None:
    if not (by_model := quantiles(result)):
        return None
    rows: list[Row] = [
        [name, *(Cell(text, (by_level[level],)) for level, text in shown_quantiles(by_level).items())]
        for name, by_level in by_model.items()
    ]
    levels = {f"{100 * float(level):g}%": level for level in next(iter(by_model.values()))}
    return ResultTable("Quantiles of one new observation", {"model": "model"} | levels, rows)


def variance(result: Comparison) -> ResultTable | None:
    if result.averaging is None or (split := result.averaging.variance) is None:
        return None
    if split.noise is None and split.parameters is None:
        return None
    records = [result.models[name].predictive for name in result.averaging.predictive]
    infinite = split.noise is None and any(record and record.infinite_variance for record in records)
    parts = {
        "noise": math.inf if infinite else split.noise,
        "parameter uncertainty": split.parameters,
        "model uncertainty": split.models,
    }
    total = math.inf if None in parts.values() else sum(filter(None, parts.values()))
    rows: list[Row] = []
    for name, value in parts.items():
        text = "infinite" if value == math.inf else measured(value, value)
        part = value / total if value is not None and 0 < total < math.inf else None
        rows.append([name, Cell(text, (value,)), Cell(NONE if part is None else share(part), (part,))])
    return ResultTable("Variance of the averaged prediction", same_keys("source", "variance", "share"), rows)


def shared(result: Comparison) -> ResultTable | None:
    rows: list[Row] = []
    for quantity, averaged in (result.averaging.shared if result.averaging else {}).items():
        posteriors = {name: result.models[name].parameters.get(quantity) for name in result.probabilities or ()}
        posteriors[AVERAGE] = averaged
        rows += [[quantity, name, *summarised(summary)] for name, summary in posteriors.items() if summary]
    columns = same_keys("quantity", "model") | SUMMARY
    return ResultTable("Posteriors of the shared quantities", columns, rows, labels=2) if rows else None
