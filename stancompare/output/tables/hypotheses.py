"""Build the tables of the hypotheses under other priors and other constants. Each is None where it does not apply."""

from collections.abc import Iterator
from itertools import groupby, islice

from stancompare.output.tables.evidence import Row
from stancompare.output.tables.questions import factor_with_error
from stancompare.output.tables.table import EMPTY, Cell, ResultTable, same_keys
from stancompare.records import Comparison, HypothesisTest, HypothesisVariant
from stancompare.wording import listed

_Varied = tuple[list[str], HypothesisTest, list[HypothesisVariant]]
"""A row's labels, its hypothesis, and the variants of one prior or constant."""


def sensitivity(result: Comparison, most: int | None = None) -> ResultTable | None:
    """Show each statement under narrower and wider priors, in the `most` best models that it was weighed in."""
    labels, varied = _labels(result, most), list(_varied(result, "prior", most))
    rows: list[Row] = []
    for names, test, variants in varied:
        cells = {variant.at: _factor(test, variant) for variant in variants}
        rows.append([*names, cells.get(0.5, EMPTY), _factor(test, None), cells.get(2, EMPTY)])
    columns = same_keys(*labels) | {"prior of": "parameter", "half as wide": "narrower narrower_mcse"}
    columns |= {"as fitted": "fitted fitted_mcse", "twice as wide": "wider wider_mcse"}
    return _table("Hypotheses under other priors", columns, rows, varied, len(labels) + 1)


def vary(result: Comparison, most: int | None = None) -> ResultTable | None:
    labels, varied = _labels(result, most), list(_varied(result, "constant", most))
    rows: list[Row] = [
        [*names, Cell(f"{variant.at:g}", (variant.at,)), _factor(test, variant)]
        for names, test, variants in varied
        for variant in variants
    ]
    columns = same_keys(*labels, "constant", "value") | {"Bayes factor": "log_bf mcse"}
    return _table("Hypotheses at other values of a constant", columns, rows, varied, len(labels) + 2)


def _labels(result: Comparison, most: int | None) -> list[str]:
    return ["hypothesis"] if most and len(result.models) == 1 else ["hypothesis", "model"]


def _varied(result: Comparison, kind: str, most: int | None) -> Iterator[_Varied]:
    for _, tests in groupby((test for test in result.hypotheses if test.variants), lambda test: test.hypothesis):
        for test in islice(tests, most):
            names = [getattr(test, label) for label in _labels(result, most)]
            for name, variants in groupby((v for v in test.variants if v.kind == kind), lambda variant: variant.name):
                yield [*names, name], test, sorted(variants, key=lambda variant: variant.at)


def _factor(test: HypothesisTest, variant: HypothesisVariant | None) -> Cell:
    cell = factor_with_error(*test.quoted(variant))
    return Cell(cell.text, cell.values[1:])


def _table(
    title: str, columns: dict[str, str], rows: list[Row], varied: list[_Varied], labels: int
) -> ResultTable | None:
    if not rows:
        return None
    missing: dict[str, list[str]] = {}
    for _, test, variants in varied:
        for variant in (variant for variant in variants if test.quoted(variant)[0] is None):
            missing.setdefault(variant.note or "", []).append(variant.name)
    notes = [
        "Each is the Bayes factor against the negation where that has one, and else against the unrestricted model."
    ]
    notes += [f"Left out, for {listed(names, 4)}: {note}" for note, names in missing.items()]
    return ResultTable(title, columns, rows, notes, labels=labels)
