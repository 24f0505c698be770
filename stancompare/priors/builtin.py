"""The data and the priors of the built-in models."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stancompare.errors import InputError
from stancompare.inputs.data import Sample
from stancompare.records import Finding

PARAMETERS = {"normal": ("mu", "sigma"), "student_t": ("mu", "sigma", "nu")}
PRIORS = ("default", "likelihood-interval")
_DEFAULT_RANGES = {"mu": (-np.inf, np.inf), "sigma": (0.0, np.inf), "nu": (1.0, np.inf)}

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

    def ties(self) -> Finding | None:
        values, counts = np.unique(self.sample.values, return_counts=True)
        if self.family != "student_t" or 2 * counts.max() < counts.sum():
            return None
        message = (
            f"{counts.max()} of the {counts.sum()} values of `{self.sample.name}` equal {values[counts.argmax()]:g}. "
            "With half "
            "or more, the t likelihood does not fall as sigma goes to 0, so the evidence would be whatever the prior "
            "allows "
            "there. Use more data, unrounded values, or a model for rounded data."
        )
        return Finding(code="tied-values", level="withheld", message=message)


def builtin(family: str, sample: Sample, prior: str) -> Builtin:
    values, name = sample.values, sample.name
    if len(values) < 2:
        raise InputError(
            f"`{name}` has {'a single value' if len(values) else 'no values'}. A spread needs at least two."
        )
    if np.ptp(values) == 0:
        raise InputError(
            f"Every value of `{name}` is {values[0]:g}. Constant data have no spread to model: check the column."
        )
    centre = float(np.median(values))
    scale = 1.4826 * float(np.median(np.abs(values - centre)))
    if scale == 0 and prior == "default":
        raise InputError(
            f"Over half the values of `{name}` equal {centre:g}, so their median absolute deviation is 0 and the "
            "default "
            "prior has no scale. Write a program that suits such data, or fit `normal` with --prior "
            "likelihood-interval."
        )
    return Builtin(family, sample, prior, centre, scale or float(np.std(values)))
