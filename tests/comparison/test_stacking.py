import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from stancompare.comparison.stacking import stacking_weights


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("alike", [True, False])
def test_many_models_of_many_rows(seed, alike):
    rng = np.random.default_rng(seed)
    y = rng.standard_t(4, 20_000)[:, None]
    laws = (rng.normal(0, 0.05, 54), rng.uniform(0.8, 2, 54)) if alike else (0, np.geomspace(0.1, 3, 54))
    elpd = stats.norm(*laws).logpdf(y)
    weights = stacking_weights(elpd)
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    # By concavity, no other weights gain more elpd than this.
    ratios = np.exp(elpd - special.logsumexp(elpd, b=weights, axis=1, keepdims=True))
    assert ratios.sum(axis=0).max() - len(y) < 0.01


@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(2, 12), st.sampled_from([0, 1e-8, 1e-3, 1, 30, 1000]))
def test_the_optimum_is_reached_however_alike_or_apart_the_models_are(seed, rows, models, spread):
    rng = np.random.default_rng(seed)
    elpd = spread * (rng.normal(size=(rows, models)) + rng.normal(size=models))[:, rng.integers(models, size=models)]
    weights = stacking_weights(elpd)
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    ratios = np.exp(elpd - special.logsumexp(elpd, b=weights, axis=1, keepdims=True))
    assert ratios.sum(axis=0).max() - rows < 1e-5
