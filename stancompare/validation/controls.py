"""Make control variates for posterior means, from Stein's identity (Mira, Solgi and Imparato 2013).

For a smooth density p with gradient g of its log, E[g_j] = 0 and E[u_i g_j] = -[i = j]. Regressing a function of the
draws on these removes the part of its Monte Carlo error that is linear or quadratic in the parameters.
"""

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


def controlled(values: Array, controls: Array) -> Array:
    """Return values with the expectation of `values` (draws, n), and less variance.

    Each block of draws gets slopes from the other blocks. Its own would leave a bias, which adds up over many values.
    """
    centred = controls - controls.mean(axis=0)
    squares, products, result = centred.T @ centred, centred.T @ values, np.empty(values.shape)
    total = values.sum(axis=0)
    for rows in np.array_split(np.arange(len(values)), BLOCKS):
        own, mean = centred[rows], np.delete(centred, rows, axis=0).mean(axis=0)
        inverse = np.linalg.pinv(
            squares - own.T @ own - (len(values) - len(rows)) * np.outer(mean, mean), rtol=1e-12, hermitian=True
        )
        theirs = values[rows]
        slopes = inverse @ (products - own.T @ theirs - np.outer(mean, total - theirs.sum(axis=0)))
        result[rows] = theirs - controls[rows] @ slopes
    return result
