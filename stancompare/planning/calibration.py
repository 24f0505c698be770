"""Test whether, of the studies that give a model probability p, a share p came from it (Schad et al. 2022).

With t = 1 where the model is true, the sum D(c) of t - p over the studies with p <= c has mean 0 for every c. The test
takes the whole sum, which a wrong constant moves, and the largest |D(c)|, which also sees too much or too little
confidence. Each model is the truth equally often, and not at random, which makes D steadier than coin tosses would. So
its null distribution comes from drawing as many studies again for each truth, weighted by their probability of it.
Leaving studies out by their data, as withholding does, changes none of this.
"""

from collections.abc import Sequence

import numpy as np

from stancompare.arrays import Array
from stancompare.records import Calibration, Reliability

LEVEL = 0.001
"""A failure means a fault in a program or in this package, so chance should give one seldom."""
RESAMPLES, CELLS = 20_000, 50
"""Studies of nearly one probability are resampled as one cell, so that the cost does not grow with their number."""
BIAS = 0.01
"""The error that log Bayes factors may share without being at fault, which a great many studies would detect."""
FEWEST_STUDIES = 20
BINS = np.array([0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])


def calibration(names: Sequence[str], probabilities: Array, truths: Array, seed: int) -> Calibration | None:
    """Test the probabilities (study, model), given the number of each study's true model."""
    if len(truths) < FEWEST_STUDIES:
        return None
    tested = [1] if len(names) == 2 else range(len(names))
    tests = {at: _test(probabilities, truths, at, np.random.default_rng([seed, at])) for at in tested}
    worst = min(tests, key=lambda at: tests[at][0])
    p_value, shift, error = tests[worst]
    p_value = min(1.0, p_value * len(tests))
    return Calibration(
        is_calibrated=p_value >= LEVEL,
        p_value=p_value,
        studies=len(truths),
        model=names[worst],
        shift=shift,
        shift_error=error,
        bins=[each for at in tested for each in _binned(names[at], probabilities[:, at], truths == at)],
    )


def _test(probabilities: Array, truths: Array, model: int, rng: np.random.Generator) -> tuple[float, float, float]:
    """Return the p-value for one model, and the shift of its log odds with that shift's standard error."""
    p = probabilities[:, model]
    # The cells are narrow both in their share of the studies and in probability.
    edges = np.unique([*np.quantile(p, np.linspace(0, 1, CELLS // 2)), *np.linspace(0, 1, CELLS // 2)])
    cell = np.unique(np.searchsorted(edges, p), return_inverse=True)[1]
    information = np.bincount(cell, p * (1 - p))
    null = BIAS * rng.standard_normal((RESAMPLES, 1)) * information
    for truth, weights in enumerate(probabilities.T):
        if mass := (masses := np.bincount(cell, weights)).sum():
            gaps = np.bincount(cell, weights * ((truth == model) - p)) / np.maximum(masses, np.finfo(float).tiny)
            count = int(np.sum(truths == truth))
            null += (rng.multinomial(count, masses / mass, RESAMPLES) - count * masses / mass) * gaps
    seen, null = np.cumsum(np.bincount(cell, (truths == model) - p)), np.cumsum(null, axis=1)
    beyond = np.sum(np.abs(null[:, -1]) >= abs(seen[-1])), np.sum(np.abs(null).max(axis=1) >= np.abs(seen).max())
    total = max(information.sum(), np.finfo(float).eps)
    return float(2 * (min(beyond) + 1) / (RESAMPLES + 1)), float(seen[-1] / total), float(null[:, -1].std() / total)


def _binned(name: str, p: Array, is_true: Array) -> list[Reliability]:
    bins = np.searchsorted(BINS, p)
    return [
        Reliability(model=name, probability=p[inside].mean(), share=is_true[inside].mean(), studies=int(inside.sum()))
        for inside in (bins == each for each in np.unique(bins))
    ]
