"""Draper's prior for the built-in models: uniform on each parameter's 99.99% profile likelihood interval."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stancompare.arrays import Array
from stancompare.errors import StancompareError
from stancompare.evidence.profiles import Profiler
from stancompare.findings import Code, finding
from stancompare.request.location_scale import NU_LIMITS, Builtin
from stancompare.request.model import Model


@dataclass(frozen=True)
class LikelihoodIntervals:
    builtin: Builtin

    def data(self) -> dict[str, Any]:
        """Return data under which the unconstrained coordinates are mu, log sigma and log nu."""
        return self.builtin.data({"nu": (0.0, np.inf)})

    def complete(self, model: Model, likelihood: Callable[[Array], tuple[Array, Array]]) -> Model:
        names, starts, findings = self.builtin.parameters, self.builtin.starts(), model.findings
        box = np.array([(-np.inf, np.inf), (-np.inf, np.inf), np.log(NU_LIMITS)])[: len(names)]
        profiler = Profiler(likelihood, box, np.column_stack([starts[:, 0], np.log(starts[:, 1:])]))
        ends = profiler.intervals(np.arange(len(names)), profiler.maxima())
        if not np.isfinite(ends).all():
            raise StancompareError("The likelihood does not close the interval of mu or sigma. Use the default prior.")
        if limits := [f"{limit:g}" for limit in np.array(NU_LIMITS)[ends[-1] == box[-1]]]:
            message = (
                f"The likelihood does not close the interval of `nu`, so the limit {' and '.join(limits)} does. "
                "The Bayes factor depends on that limit; the default prior has none."
            )
            findings += (finding(Code.INTERVAL_LIMIT, message, level="note"),)
        constrained = [ends[0], *map(np.exp, ends[1:])]
        intervals = {name: (float(low), float(high)) for name, (low, high) in zip(names, constrained, strict=True)}
        data, words = self.builtin.data(intervals, uniform=True), self.builtin.prior_in_words(intervals)
        return replace(model, data=data, prior_in_words=words, findings=findings, from_likelihood=None)
