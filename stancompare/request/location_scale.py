"""The built-in models: their data, their priors and their names for display."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.findings import Finding
from stancompare.formulas import centre_and_scale, far_values, in_digits, made_from_data, ties
from stancompare.inputs.data import Sample
from stancompare.request.model import Bounds, LikelihoodSearch, Model, Observations, Shown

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
            centred_on_data=self._centred_on_data,
            shown=self.shown,
            observations=Observations("y", self.sample, self._grid()),
            bounds={name: _BOUNDS[name] for name in self.parameters},
            search=LikelihoodSearch(data, self.starts()),
        )

    @property
    def _centred_on_data(self) -> tuple[str, ...]:
        names = (name for declared, shown in self.shown.items() for name in (declared, shown.name))
        return tuple(name for name in names if name != "nu" or self.prior != "default")

    def made_from_data(self) -> Finding:
        return made_from_data() if self.prior == "default" else made_from_data("likelihood intervals")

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
            return in_digits(shown.value(value), shown.centre, shown.scale)

        if intervals:
            return ", ".join(
                f"{self.shown[name].name} ~ uniform({number(name, low)}, {number(name, high)})"
                for name, (low, high) in intervals.items()
            )
        mu = f"mu ~ student_t(3, {number('mu_std', 0)}, {number('sigma_std', 2.5)})"
        sigma = f"sigma ~ lognormal(log({number('sigma_std', 1)}), 2)"
        return ", ".join([mu, sigma, "nu ~ gamma(2, 0.1) T[1, ]"][: len(self.parameters)])

    def far_values(self) -> list[str]:
        return far_values(self.sample, self.centre, self.scale)

    def ties(self) -> Finding | None:
        return ties(self.sample) if "nu" in self.parameters else None


def builtin(family: str, sample: Sample, prior: str) -> Builtin:
    return Builtin(family, sample, prior, *centre_and_scale(sample, needs_deviation=prior == "default"))
