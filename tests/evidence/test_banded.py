import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stancompare.evidence.importance.banded import factored, layout_of


@given(st.integers(1, 40), st.integers(0, 3), st.integers(0, 3), st.integers(0, 2**16))
def test_factors_agree_with_dense_algebra(size, width, border, seed):
    rng, at = np.random.default_rng(seed), np.arange(size)
    meets = (np.abs(at - at[:, None]) <= width) | (at < border) | (at[:, None] < border)
    meets = meets[np.ix_(*[rng.permutation(size)] * 2)]
    layout = layout_of(meets)
    assert layout.gradients <= min(size, 2 * width + 1 + border) or size <= 12

    halves = rng.uniform(-1, 1, (3, size, size)) * meets[np.ix_(layout.order, layout.order)]
    precisions = halves + halves.mT + (2 * size + 1) * np.eye(size)
    roots = factored(layout, lambda move: (precisions @ move[..., None])[..., 0], np.full((3, size), 0.01))
    assert roots.log_determinant == pytest.approx(np.linalg.slogdet(precisions)[1] / 2)
    assert roots.spread(roots.whiten(precisions)) == pytest.approx(np.tile(np.eye(size), (3, 1, 1)), abs=1e-9)
