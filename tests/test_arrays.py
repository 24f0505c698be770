import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csgraph

from stancompare.arrays import linked, stacked


@given(st.lists(st.sets(st.sampled_from("abcdefgh"), max_size=3), min_size=1, max_size=12))
def test_linked_sets_are_the_connected_components(keys):
    count, labels = csgraph.connected_components(np.array([[bool(one & other) for one in keys] for other in keys]))
    assert linked(keys) == sorted(np.flatnonzero(labels == label).tolist() for label in range(count))


@given(st.lists(st.integers(1, 5), min_size=1, max_size=5))
def test_stacked_blocks_are_whole(sizes):
    whole = np.arange(3.0 * sum(sizes)).reshape(-1, 3)
    assert np.array_equal(stacked(np.split(whole, np.cumsum(sizes)[:-1]), len(whole)), whole)
