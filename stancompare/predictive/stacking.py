"""Stacking (Yao, Vehtari, Simpson and Gelman 2018): the mixture of the models with the best leave-one-out score.

maximise sum_i log sum_k w_k exp(elpd_ik)   over the simplex
"""

import numpy as np
from scipy import optimize

from stancompare.arrays import Array


def stacking_weights(elpd: Array) -> Array | None:
    """`elpd` is (observations, models). None if the optimum was not reached."""
    # Scaling each row by its largest density leaves the optimum where it is, and nothing underflows as a whole.
    density = np.exp(elpd - elpd.max(axis=1, keepdims=True))
    k = density.shape[1]

    def loss(weights: Array) -> tuple[float, Array]:
        # The penalty is least where the weights add up to 1, so no constraint is needed.
        mixed = np.maximum(density @ weights, 1e-300)
        return weights.sum() - np.log(mixed).mean(), 1 - (density / mixed[:, None]).mean(axis=0)

    options = {"ftol": 0, "gtol": 1e-10}
    weights = optimize.minimize(
        loss, np.full(k, 1 / k), jac=True, method="L-BFGS-B", bounds=[(1e-12, 1)] * k, options=options
    ).x
    weights = weights / weights.sum()
    # The problem is concave: at its optimum no model would gain from more weight.
    return weights if loss(weights)[1].min() > -1e-5 else None
