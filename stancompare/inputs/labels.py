"""Turn a column's cells into a factor's labels, and know those labels again in new rows."""

import re
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal

from stancompare.errors import InputError
from stancompare.inputs.columns import TRUTH, Column, alphabetical
from stancompare.inputs.notation import digits, is_measure
from stancompare.inputs.tables import look_alike_notes
from stancompare.records import Reading
from stancompare.wording import listed

# A spreadsheet writes a number of 12 digits or more like this, and a float has lost digits by the time that it does.
_ROUNDED_ID = re.compile(r"\d\.\d{4,}[eE]\+(1[1-9]|[2-9]\d)")


def plain_label(text: str) -> str:
    """Return 3 for 3.0, since programs write a whole number in either way."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def fitted_labels(column: Column, texts: Collection[str]) -> dict[str, str]:
    """Map some cells to their labels, in the labels' order: a categorical's own, by number, or alphabetical."""
    is_ordered = column.cells.dtype == "category"
    in_order = [text for text in column.labels if text in texts] if is_ordered else sorted(texts, key=alphabetical)
    labels = {text: _written(column, text) for text in in_order}
    if rounded := [text for text, label in labels.items() if _ROUNDED_ID.fullmatch(label)]:
        raise InputError(
            f"`{column.name}` has `{rounded[0]}`, which looks like a long id that has lost its last digits, so several "
            "labels may have become one. Save the column as text."
        )
    if not is_ordered and all(digits(label) for label in labels.values()):
        labels = dict(sorted(labels.items(), key=lambda pair: Decimal(pair[1])))
    if column.logical:  # `TRUE` and `True` are one label
        spellings = {label.lower(): label for label in reversed(labels.values())}
        return {text: spellings[label.lower()] for text, label in labels.items()}
    return {text: column.codes.get(label, label) for text, label in labels.items()}


def new_labels(column: Column, texts: Iterable[str], fitted: Reading) -> dict[str, str]:
    """Map cells of new rows to labels. One that is a fitted label's code, or another spelling of it, becomes that."""
    codes = (column.codes or fitted.codes) if fitted.codes else {}
    written = {text: text if text in fitted.labels and not column.codes else _written(column, text) for text in texts}
    labels = {text: codes.get(label, label) for text, label in written.items()}
    spelt = respelt(labels.values(), fitted.labels)
    return {text: spelt[label] for text, label in labels.items()}


def respelt(labels: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Map labels to the known ones of the same number or truth, unless the known ones show that spelling matters."""
    by_meaning = {_meaning(label): label for label in known}
    if len(by_meaning) < len(known):
        by_meaning = {}
    return {label: by_meaning.get(_meaning(label), label) for label in labels}


def check_labels(column: Column, labels: list[str], written: str) -> None:
    """Refuse a predictor whose text is of amounts, dates or times, since as labels they would lose their order."""
    measures = [label for label in labels if is_measure(label)]
    if 2 * len(measures) > len(labels) and column.cells.dtype != "category" and not column.codes:
        raise InputError(
            f"`{column.name}` has {listed(measures, 3)}, which look like amounts, dates or times. For a slope, write "
            f"them as plain numbers, such as 5 for 5% or days since the start. For labels, write factor({written})."
        )


def label_notes(name: str, labels: Collection[str]) -> list[str]:
    """Return a note for two labels that may be spellings of one."""
    seen: dict[object, str] = {}
    for label in filter(digits, labels):
        if (earlier := seen.setdefault(_meaning(label), label)) != label:
            return [f"In `{name}`, `{earlier}` and `{label}` are one number, but each is a label of its own."]
    return look_alike_notes(name, labels)


def new_row_notes(column: Column, fitted: Reading) -> Iterator[str]:
    """Say where a column of new rows was not read to the letter."""
    if not fitted.labels:
        yield from column.notes
        return
    for text, label in new_labels(column, column.labels, fitted).items():
        if digits(label) and label != _written(column, text):
            yield f"In `{column.name}`, `{text}` is read as the fitted label `{label}`."
    if column.cells.dtype.kind in "iuf":
        for note in label_notes(column.name, [*filter(digits, fitted.labels)]):
            yield f"{note} The new rows hold numbers, which cannot tell them apart, so give the column as text."


def _written(column: Column, text: str) -> str:
    """Return a number's digits as they were saved, whatever its marks, and any other text as it is."""
    return plain_label(column.digits(text) or text)


def _meaning(label: str) -> object:
    return Decimal(label) if digits(label) else label.lower() if label.lower() in TRUTH else label
