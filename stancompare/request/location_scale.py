"""The built-in models: their data, their priors and their names for display."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import InputError
from stancompare.findings import Code, Finding, finding
from stancompare.inputs.data import Sample
from stancompare.request.model import Bounds, LikelihoodSearch, Model, Observations, Shown
from stancompare.wording import few

PARAMETERS = {"normal": ("mu_std", "sigma_std"), "student_t": ("mu_std", "sigma_std", "nu")}
PRIORS = ("default", "likelihood-interval", "jzs")
# A standardised mu is no more positive than mu is, and the t likelihood is unbounded below nu = 1.
_BOUNDS = {
    "mu_std": Bounds("mu_range", (-np.inf, np.inf), "linear"),
    "sigma_std": Bounds("sigma_range", (0.0, np.inf), "log"),
    "nu": Bounds("nu_range", (1.0, np.inf), "log"),
}
NU_LIMITS = (1.0, 30.0)
"""Without limits on nu, the t likelihood is unbounded for all data."""
FAR = 50
"""A value this many scales from the centre is named, since it may be a code for a missing value."""
LARGEST = 1e100
"""Beyond this size, and below its reciprocal, squares and their sums come near the limits of a double."""

Intervals = dict[str, tuple[float, float]]
"""The ends of each declared parameter's range."""


@dataclass(frozen=True)
class Builtin:
    """A built-in model of one sample. Its program standardises `mu` and `sigma` by `centre` and `scale`."""

    family: str
    sample: Sample
    prior: str
    centre: float
    scale: float

    @property
    def parameters(self) -> tuple[str, ...]:
        return PARAMETERS[self.family]

    @property
    def shown(self) -> dict[str, Shown]:
        every = Shown("mu", self.centre, self.scale), Shown("sigma", scale=self.scale), Shown("nu")
        return dict(zip(self.parameters, every, strict=False))

    def described(self, model: Model) -> Model:
        """Give the model of the bare program its data under the default prior, and its names for display."""
        data = self.data()
        return replace(
            model,
            data=data,
            internal_data=frozenset(data),
            aliases={"y": self.sample.name},
            findings=(self.ties() or self.made_from_data(),),
            prior_in_words=self.prior_in_words(),
            averaged=("mu",),
            shown=self.shown,
            observations=Observations("y", self.sample, self._grid()),
            bounds={name: _BOUNDS[name] for name in self.parameters},
            search=LikelihoodSearch(data, self.starts()),
        )

    def made_from_data(self) -> Finding:
        basis = "median and median absolute deviation" if self.prior == "default" else "likelihood intervals"
        message = f"The priors are set from the {basis} of these data, so the data count twice."
        return finding(Code.MADE_FROM_DATA, message, level="note")

    def data(self, intervals: Intervals | None = None, *, uniform: bool = False) -> dict[str, Any]:
        ends = {name: _BOUNDS[name].widest for name in self.parameters} | (intervals or {})
        values = {"N": len(self.sample.values), "y": self.sample.values, "centre": self.centre, "scale": self.scale}
        bounds = {_BOUNDS[name].variable: np.array(ends[name]) for name in self.parameters}
        return values | {"uniform_prior": int(uniform)} | bounds

    def _grid(self) -> dict[str, Any]:
        values = self.sample.values
        margin = 0.15 * np.ptp(values) + self.scale * 4 / np.sqrt(len(values))
        even = np.linspace(values.min() - margin, values.max() + margin, 150)
        grid = np.unique([*even, *np.clip(self.centre + self.scale * np.linspace(-4, 4, 100), even[0], even[-1])])
        return {"N": len(grid), "y": grid}

    def starts(self) -> Array:
        """Return the points from which to climb the likelihood, of shape (start, parameter)."""
        standard = (self.sample.values - self.centre) / self.scale
        starts = [[standard.mean(), standard.std(), NU_LIMITS[1]]]
        if "nu" in self.parameters:
            # A t likelihood has local maxima near single values or clusters, where sigma is small and nu is near 1.
            levels = np.linspace(0, 1, len(standard) if len(standard) <= 30 else 5)
            starts += [[value, 0.15, 1.05] for value in np.unique(np.quantile(standard, levels, method="nearest"))]
        return np.array(starts)[:, : len(self.parameters)]

    def prior_in_words(self, intervals: Intervals | None = None) -> str:
        """Describe the uniform prior on `intervals`, or else the default prior."""

        def number(name: str, value: float) -> str:
            shown = self.shown[name]
            return f"{shown.value(value):.{4 + int(np.log10(1 + abs(shown.centre) / shown.scale))}g}"

        if intervals:
            return ", ".join(
                f"{self.shown[name].name} ~ uniform({number(name, low)}, {number(name, high)})"
                for name, (low, high) in intervals.items()
            )
        mu = f"mu ~ student_t(3, {number('mu_std', 0)}, {number('sigma_std', 2.5)})"
        sigma = f"sigma ~ lognormal(log({number('sigma_std', 1)}), 2)"
        return ", ".join([mu, sigma, "nu ~ gamma(2, 0.1) T[1, ]"][: len(self.parameters)])

    def far_values(self) -> list[str]:
        """Return a note that names the rows far from all the rest, if there are any."""
        values = self.sample.values
        far = np.flatnonzero(np.abs(values - self.centre) > FAR * self.scale)
        shown = few(f"{values[at]:.12g} in {self.sample.rows[at]}" for at in far.tolist())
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


def builtin(family: str, sample: Sample, prior: str) -> Builtin:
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
        return Builtin(family, sample, prior, centre, 1.4826 * float(np.median(np.abs(values - centre))))
    if prior == "default":
        raise InputError(
            f"Over half the values of `{name}` equal {tied_value:g}, so their median absolute deviation is 0 and the "
            "default prior has no scale. Write a program that suits such data, give a formula a --family for counts, "
            "or fit `normal` with --prior likelihood-interval."
        )
    return Builtin(family, sample, prior, centre, float(np.std(values)))
