"""Make control variates for posterior means, from Stein's identity (Mira, Solgi and Imparato 2013).

For a smooth density p with gradient g of its log, E[g_j] = 0 and E[u_i g_j] = -[i = j]. Regressing a function of the
draws on these removes the part of its Monte Carlo error that is linear or quadratic in the parameters.
"""

from collections.abc import Callable

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.convergence import ess
from stancompare.evidence.target import Target

DRAWS_FOR_EACH = 40
BLOCKS = 8


def stein_controls(draws: Array, target: Target) -> Array | None:
    """Map draws (chain, draw, k) to (draws, controls), or None if those are too many or not centred on 0."""
    k, size = draws.shape[2], draws[..., 0].size
    centred = draws - draws.mean(axis=(0, 1))
    i, j = np.triu_indices(k) if k * (k + 3) / 2 * DRAWS_FOR_EACH <= size else (np.arange(k),) * 2
    if not 0 < (k + len(i)) * DRAWS_FOR_EACH <= size:
        return None
    # A wall in the density near the draws would break the identity.
    if not np.isfinite(target.log_density(np.concatenate(draws + 0.3 * centred))).all():
        return None
    gradients = target.value_and_gradient(np.concatenate(draws))[1].reshape(draws.shape)
    second = centred[..., i] * gradients[..., j] + centred[..., j] * gradients[..., i] + 2 * (i == j)
    controls = np.concatenate([gradients, second], axis=2)
    spread = controls.std(axis=(0, 1))
    if not (np.isfinite(spread).all() and spread.all()):
        return None
    controls = controls / spread
    scores = controls.mean(axis=(0, 1)) * np.sqrt(ess(np.moveaxis(controls, 2, 0)))
    return np.concatenate(controls) if np.abs(scores).max() < 5 else None


def controlled(controls: Array) -> Callable[[Array], Array]:
    """Return a map from values (draws, n) to others with the same expectation, and less variance.

    Each block of draws gets slopes from the other blocks. Its own would leave a bias, which adds up over many values.
    """
    blocks = np.array_split(controls, BLOCKS)
    designs = np.array_split(np.c_[controls - controls.mean(axis=0), np.ones(len(controls))], BLOCKS)
    squares = np.array([design.T @ design for design in designs])
    inverses = np.linalg.pinv(squares.sum(axis=0) - squares, rtol=1e-12, hermitian=True)[:, :-1]

    def steadier(values: Array) -> Array:
        parts = np.array_split(values, BLOCKS)
        products = np.array([design.T @ part for design, part in zip(designs, parts, strict=True)])
        slopes = inverses @ (products.sum(axis=0) - products)
        return values - np.vstack(list(map(np.matmul, blocks, slopes)))

    return steadier
