"""The data and the priors of the built-in models."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.findings import Code, Finding
from stancompare.inputs.data import Sample
from stancompare.wording import few

PARAMETERS = {"normal": ("mu", "sigma"), "student_t": ("mu", "sigma", "nu")}
PRIORS = ("default", "likelihood-interval")
_DEFAULT_RANGES = {"mu": (-np.inf, np.inf), "sigma": (0.0, np.inf), "nu": (1.0, np.inf)}
FAR = 50
"""A value this many scales from the centre is named, since it may be a code for a missing value."""
LARGEST = 1e100
"""Beyond this size, and below its reciprocal, squares and their sums come near the limits of a double."""

Ranges = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Builtin:
    """`mu` and `sigma` are standardised by `centre` and `scale` in the programs, and so in every range here."""

    family: str
    sample: Sample
    prior: str
    centre: float
    scale: float

    @property
    def parameters(self) -> tuple[str, ...]:
        return PARAMETERS[self.family]

    def data(self, ranges: Ranges | None = None, *, uniform: bool = False) -> dict[str, Any]:
        ranges = _DEFAULT_RANGES | (ranges or {})
        values = {"N": len(self.sample.values), "y": self.sample.values, "centre": self.centre, "scale": self.scale}
        return (
            values
            | {"uniform_prior": int(uniform)}
            | {f"{name}_range": np.array(ranges[name]) for name in self.parameters}
        )

    def written(self, declared: str) -> str:
        """`mu` for the program's `mu_std`."""
        return declared.removesuffix("_std")

    def natural(self, name: str, value: float) -> float:
        return {"mu": self.centre + self.scale * value, "sigma": self.scale * value}.get(name, value)

    def prior_in_words(self, ranges: Ranges | None) -> str:
        def shown(name: str, value: float) -> str:
            digits = 4 + max(0, int(np.log10(1 + abs(self.centre) / self.scale))) * (name == "mu")
            return f"{self.natural(name, value):.{digits}g}"

        if ranges:
            return ", ".join(
                f"{name} ~ uniform({shown(name, low)}, {shown(name, high)})" for name, (low, high) in ranges.items()
            )
        parts = [
            f"mu ~ student_t(3, {shown('mu', 0)}, {shown('sigma', 2.5)})",
            f"sigma ~ lognormal(log({shown('sigma', 1)}), 2)",
        ]
        return ", ".join(parts + ["nu ~ gamma(2, 0.1) T[1, ]"] * ("nu" in self.parameters))

    def far_values(self) -> list[str]:
        """Return a note that names the rows far from all the rest, if there are any."""
        values = self.sample.values
        far = np.flatnonzero(np.abs(values - self.centre) > FAR * self.scale)
        shown = few(f"{values[at]:.12g} in {self.sample.rows[at]}" for at in far)
        note = (
            f"`{self.sample.name}` has {shown}, over {FAR} times its typical spread from its median. That is fitted "
            "like any other value. If it is a code for a missing value, write NA and use --drop-missing."
        )
        return [note] if far.size else []

    def ties(self) -> Finding | None:
        value, count = _commonest(self.sample.values)
        if self.family != "student_t" or 2 * count < len(self.sample.values):
            return None
        message = (
            f"{count} of the {len(self.sample.values)} values of `{self.sample.name}` equal {value:g}. With half or "
            "more, the t likelihood does not fall as sigma goes to 0, so the evidence would be whatever the prior "
            "allows there. Use more data, unrounded values, or a model for rounded data."
        )
        return Finding(code=Code.TIED_VALUES, level="withheld", message=message)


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


def builtin(family: str, sample: Sample, prior: str) -> Builtin:
    values, name = sample.values, sample.name
    if len(values) < 2:
        raise InputError(
            f"`{name}` has {'a single value' if len(values) else 'no values'}. A spread needs at least two."
        )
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
        return Builtin(family, sample, prior, centre, 1.4826 * float(np.median(np.abs(values - centre))))
    if prior == "default":
        raise InputError(
            f"Over half the values of `{name}` equal {tied_value:g}, so their median absolute deviation is 0 and the "
            "default prior has no scale. Write a program that suits such data, or fit `normal` with --prior "
            "likelihood-interval."
        )
    return Builtin(family, sample, prior, centre, float(np.std(values)))
