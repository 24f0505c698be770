"""The marginal likelihood and the posterior of a normal regression, from its sufficient statistics alone.

Given the variances g of the terms' effects and sigma, the effects integrate out in closed form. `error_scale.py`
integrates over sigma and the intercept, and `term_scales.py` over the g's. All is in the outcome's standard units.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stancompare.arrays import Array
from stancompare.formulas.closed_form.error_scale import error_scale
from stancompare.formulas.closed_form.term_scales import COPIES, FIRST_POINTS, MOST_VALUES, Nodes, TermScales
from stancompare.formulas.priors import OF_INTERCEPT
from stancompare.records import Design, InterceptPrior, LeastSquares

TARGET_ERROR, LARGEST_ERROR = 0.003, 0.01
"""Sampling aims at the first. An integral that misses the second, which is a fit's usual error, is left to a fit."""
LEAST_ERROR, LARGEST_GRID_ERROR = 1e-6, 1e-4
LARGEST_CONDITION = 1e8
"""Where Z'Z is nearer to singular, its inverse has too few correct digits."""


def least_squares(
    columns: Array, terms: list[str], outcome: Array, log_jacobian: float, intercept: InterceptPrior = "free"
) -> LeastSquares:
    """Return the statistics of a standardised outcome on Z. Columns with the same entry in `terms` share one g."""
    rows, numbers = len(outcome), {term: number for number, term in enumerate(dict.fromkeys(terms))}
    centred, products = outcome - outcome.mean(), columns.T @ columns / rows
    effects = np.linalg.lstsq(columns, centred)[0] if len(numbers) > 1 else centred @ columns / rows
    residuals = centred - columns @ effects
    return LeastSquares(
        rows=rows,
        mean=outcome.mean(),
        effects=effects.tolist(),
        residual_squares=residuals @ residuals,
        log_jacobian=log_jacobian,
        term_of=[numbers[term] for term in terms] if len(numbers) > 1 else None,
        products=products.tolist() if len(numbers) > 1 else None,
        intercept=intercept,
    )


@dataclass(frozen=True)
class Quadrature:
    design: Design
    seed: int = 1
    """The seed of the points at which several g's are tried."""

    @property
    def statistics(self) -> LeastSquares:
        assert self.design.least_squares is not None
        return self.design.least_squares

    @property
    def applies(self) -> bool:
        """Tell whether the model has sufficient statistics, and their integral passes its checks."""
        if self.design.least_squares is None:
            return False
        products = self.statistics.products or []
        if COPIES * FIRST_POINTS * len(products) ** 2 > MOST_VALUES:
            return False
        if products and np.linalg.cond(products) > LARGEST_CONDITION:
            return False
        return self.evidence() is not None

    @property
    def is_sampled(self) -> bool:
        """Tell whether there are several g's, so that the integral has a Monte Carlo error."""
        return len(self._scales.widths) > 1

    def evidence(self, factor: float = 1.0) -> tuple[float, float] | None:
        """Return the log marginal likelihood and its error, with the effects' prior `factor` times as wide.

        There is none if the integral fails its checks.
        """
        nodes = self._nodes if factor == 1 else self._scales.integral(factor, LARGEST_ERROR / 2, self.seed)
        error = max(nodes.error + self._scales.noise.error, LEAST_ERROR)
        if not error <= (LARGEST_ERROR if self.is_sampled else LARGEST_GRID_ERROR):
            return None
        return nodes.log_value + self.statistics.log_jacobian, error

    def draws(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Draw the program's parameters, and `sigma`, from the posterior. Each array is (1, count, ...)."""
        cumulative = np.cumsum(self._nodes.shares)
        at = np.searchsorted(cumulative, rng.random(count) * cumulative[-1])
        sigma, a = self._scales.noise.draws(self._nodes.squares[at], rng)
        gamma = self._scales.draws(self._nodes.g[at], sigma, rng)
        if self.statistics.intercept == "tested":
            a, gamma = gamma[:, -1], gamma[:, :-1]
        variables = {"a_std": a, "gamma_std": gamma, "sigma_std": sigma}
        variables["sigma"] = self.design.constants["scale"] * sigma
        return {name: values[None] for name, values in variables.items() if values.size}

    @cached_property
    def _nodes(self) -> Nodes:
        return self._scales.integral(1.0, TARGET_ERROR, self.seed)

    @cached_property
    def _scales(self) -> TermScales:
        given, width = self.statistics, self.design.constants["effect_scale"]
        rows, effects, squares = given.rows, np.array(given.effects), given.residual_squares
        term_of = np.array(given.term_of or [0] * len(effects), int)
        widths = np.full(term_of.max(initial=-1) + 1, width)
        products = np.array(given.products) if given.products else None
        total = squares + rows * effects @ (effects if products is None else products @ effects)
        if given.intercept != "free":
            total += rows * given.mean**2
        if given.intercept == "absent":
            squares += rows * given.mean**2
        elif given.intercept == "tested":  # it is then one more term, whose column of ones is orthogonal to Z
            effects, term_of = np.append(effects, given.mean), np.append(term_of, len(widths))
            widths = np.append(widths, OF_INTERCEPT * width)
            if products is not None:
                products = np.pad(products, (0, 1))
                products[-1, -1] = 1
        covariance = np.ones(len(effects)) if products is None else np.linalg.inv(products)
        mean, is_jzs = given.mean if given.intercept == "free" else None, bool(self.design.constants.get("jzs"))
        noise = error_scale(rows, mean, is_jzs, math.floor(math.log(squares)), math.ceil(math.log(total)))
        return TermScales(effects, covariance / rows, term_of, widths, squares, noise)
