"""Find a continuous outcome's centre and scale, from which formulas and the built-in models make their priors."""

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.findings import Code, Finding, finding
from stancompare.inputs.data import Sample
from stancompare.wording import few

FAR = 50
"""A value this many scales from the centre is named, since it may be a code for a missing value."""
LARGEST = 1e100
"""Beyond this size, and below its reciprocal, squares and their sums come near the limits of a double."""


def centre_and_scale(sample: Sample, *, needs_deviation: bool) -> tuple[float, float]:
    """Return the median and the scaled median absolute deviation or, if that is 0 and not needed, the sd."""
    values, name = sample.values, sample.name
    if len(values) < 2:
        count = "a single value" if len(values) else "no values"
        raise InputError(f"`{name}` has {count}. The built-in models need at least two to estimate a spread.")
    largest = int(np.abs(values).argmax())
    if values[largest] and not 1 / LARGEST < abs(values[largest]) < LARGEST:
        raise InputError(
            f"The largest value of `{name}` is {values[largest]:g}, in {sample.rows[largest]}. The built-in models "
            f"compute with sizes from {1 / LARGEST:g} to {LARGEST:g}. Correct it, or give the column in other units, "
            "which does not change the Bayes factor."
        )
    if np.ptp(values) <= 1e-12 * abs(values[largest]):
        raise InputError(
            f"Every value of `{name}` is {values[0]:g}, to 12 digits. Constant data have no spread to model: check "
            "the column."
        )
    centre, (tied_value, tied) = float(np.median(values)), _commonest(values)
    if 2 * tied <= len(values):
        return centre, 1.4826 * float(np.median(np.abs(values - centre)))
    if needs_deviation:
        raise InputError(
            f"Over half the values of `{name}` equal {tied_value:g}, so their median absolute deviation is 0 and the "
            "default prior has no scale. Write a program that suits such data, give a formula a --family for counts, "
            "or fit `normal` with --prior likelihood-interval."
        )
    return centre, float(np.std(values))


def made_from_data(basis: str = "median and median absolute deviation") -> Finding:
    message = f"The priors are set from the {basis} of these data, so the data count twice."
    return finding(Code.MADE_FROM_DATA, message, level="note")


def in_digits(value: float, centre: float, scale: float) -> str:
    """Print a location with enough digits to place it within a small part of the scale."""
    return f"{value:.{4 + int(np.log10(1 + abs(centre) / scale))}g}"


def far_values(sample: Sample, centre: float, scale: float) -> list[str]:
    """Return a note that names the rows far from all the rest, if there are any."""
    far = np.flatnonzero(np.abs(sample.values - centre) > FAR * scale)
    shown = few(f"{sample.values[at]:.12g} in {sample.rows[at]}" for at in far.tolist())
    note = (
        f"`{sample.name}` has {shown}, over {FAR} times its typical spread from its median. That is fitted "
        "like any other value. If it is a code for a missing value, write NA and use --drop-missing."
    )
    return [note] if far.size else []


def ties(sample: Sample) -> Finding | None:
    """Return the finding that withholds a t model of these values, if half of them are equal."""
    value, count = _commonest(sample.values)
    if 2 * count < len(sample.values):
        return None
    message = (
        f"{count} of the {len(sample.values)} values of `{sample.name}` equal {value:g}. With half or "
        "more, the t likelihood does not fall as sigma goes to 0, so the marginal likelihood would be whatever "
        "the prior allows there. Use more data, unrounded values, or a model for rounded data."
    )
    return finding(Code.TIED_VALUES, message)


def _commonest(values: Array) -> tuple[float, int]:
    """Return the commonest value and its count, where values that differ only by rounding error are equal.

    Subtraction leaves such errors: 100.1 - 100.0 and 70.2 - 70.1 differ in their 14th digit. They are tiny beside the
    data's range, and also beside the value itself or, near zero, beside 1.
    """
    ordered = np.sort(values)
    rounding = 1e-9 * np.minimum(np.maximum(np.abs(ordered), 1), np.ptp(ordered))
    counts = np.searchsorted(ordered, ordered + rounding, side="right") - np.arange(len(ordered))
    first, count = int(counts.argmax()), int(counts.max())
    return 0.0 if abs(ordered[first]) < rounding[first] else float(ordered[first]), count
