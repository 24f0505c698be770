import numpy as np
import pytest

from stancompare.comparison.averaging import mixture_quantiles, pooled


@pytest.mark.parametrize("seed", range(20))
def test_mixture_quantiles_are_numpys_weighted_quantiles(seed):
    rng = np.random.default_rng(seed)
    samples = [rng.normal(at, 2, rng.integers(1, 300)).round(seed % 3) for at in range(1 + seed % 4)]
    shares, levels = rng.dirichlet(np.ones(len(samples))), rng.random(9)
    shares[1:2] = 0
    weights = np.concatenate(
        [np.full(len(pool), share / len(pool)) for pool, share in zip(samples, shares, strict=True)]
    )
    expected = np.quantile(np.concatenate(samples), levels, weights=weights, method="inverted_cdf")
    samples[0] = np.r_[np.nan, samples[0], np.inf, -np.inf]
    np.testing.assert_array_equal(mixture_quantiles(list(map(pooled, samples)), shares, levels), expected)
