"""The block factors of random designs, against dense linear algebra."""

import numpy as np
import pytest
import scipy

from stancompare.elimination import layout as layouts
from stancompare.elimination.design import Design, StudentPriors
from stancompare.elimination.factors import BlockFactors
from stancompare.elimination.layout import Layout, Unfit


def design_of(groupings, widths, rng, *, normal=True):
    """A grouping has so many effects for each group, and each effect a row of prior. The last coordinate is a hub."""
    rows, blocks, kinds = len(groupings[0]), [], []
    for labels, width in zip(groupings, widths, strict=True):
        for _ in range(width):
            at = np.arange(rows), labels
            blocks.append(scipy.sparse.csr_array((rng.normal(size=rows), at)))
            kinds.append(np.full(blocks[-1].shape[1], len(blocks)))
    count, kinds = sum(map(len, kinds)), np.concatenate(kinds)
    matrix = scipy.sparse.block_diag([scipy.sparse.eye_array(count), scipy.sparse.hstack(blocks)], format="csr")
    order, units = rng.permutation(count), np.r_[np.full(count, -1), np.arange(rows)]
    weights, none = np.r_[np.ones(count), rng.uniform(0, 2, rows)], StudentPriors(*np.empty((4, 0), int))
    columns = np.r_[0 * kinds, kinds], np.r_[order, order]
    return Design(matrix, *columns, np.zeros(count + 1), None, weights, count + rows * normal, units, None, none)


def precision(design, multipliers, curvatures):
    slopes = np.zeros((len(design.weights), len(design.variables)))
    np.add.at(slopes.T, design.effects, (design.matrix.toarray() * multipliers[design.kinds]).T)
    return slopes.T * design.weights * np.r_[np.ones(design.normal_rows), curvatures] @ slopes


@pytest.mark.parametrize("seed", range(24))
def test_the_factors_are_those_of_the_dense_matrix(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(layouts, "SPARSE_CALL", [1e7, -1e4][seed % 2])
    first = rng.permutation(np.arange(200) % rng.integers(30, 60))
    others = [rng.integers(9, size=200), first // 7, np.zeros(200, int)]
    groupings = [first, *(labels for labels in others if rng.random() < 0.6)]
    design = design_of(groupings, rng.integers(1, 4, len(groupings)), rng, normal=seed % 3 > 0)
    layout = Layout(design)
    multipliers = rng.lognormal(size=(design.kinds.max() + 1, 3))
    curvatures = rng.random((len(design.weights) - design.normal_rows, 3))
    factors, identity = BlockFactors(layout, multipliers, curvatures), np.tile(np.eye(len(layout.rest)), (3, 1, 1))
    for at in range(3):
        matrix = precision(design, multipliers[:, at], curvatures[:, at])[np.ix_(layout.rest, layout.rest)]
        assert 2 * factors.log_determinant[at] == pytest.approx(np.linalg.slogdet(matrix)[1])
        np.testing.assert_allclose(factors.whiten(identity)[at], factors.spread(identity)[at].T, atol=1e-10)
        np.testing.assert_allclose(factors.spread(factors.whiten(identity))[at] @ matrix, identity[0], atol=1e-7)


def test_crossed_groupings_leave_the_smaller_in_the_corner_and_a_sparse_cross():
    rng = np.random.default_rng(1)
    layout = Layout(design_of([np.arange(30_000) % 3000, rng.integers(900, size=30_000)], [1, 1], rng))
    assert (layout.count, layout.size, layout.corner, layout.order.is_sparse) == (3000, 1, 900, True)


def test_the_grouping_with_more_effects_is_eliminated_even_if_it_has_fewer_groups():
    layout = Layout(design_of(np.divmod(np.arange(2400), 60), [4, 1], np.random.default_rng(1)))
    assert (layout.count, layout.size, layout.corner) == (40, 4, 60)


def test_nested_groupings_leave_no_corner():
    classes = np.arange(12_000) // 3
    layout = Layout(design_of([classes, classes // 4], [1, 1], np.random.default_rng(1)))
    assert (layout.count, layout.size, layout.corner) == (1000, 5, 0)


def test_too_large_a_corner_is_declined(monkeypatch):
    monkeypatch.setattr(layouts, "LARGEST_CORNER", 30)
    with pytest.raises(Unfit):
        Layout(design_of(np.divmod(np.arange(2400), 60), [1, 1], np.random.default_rng(1)))


def test_a_matrix_that_is_singular_to_rounding_is_marked_and_spoils_no_other():
    labels = np.arange(100) % 20
    design = design_of([labels, 0 * labels], [1, 1], np.random.default_rng(1))
    design.matrix.data[:] = 1
    with np.errstate(all="ignore"):
        factors = BlockFactors(Layout(design), np.array([[1, 1], [1, 1e9], [1, 1e9]]), np.empty((0, 2)))
    assert np.isfinite(factors.log_determinant).tolist() == [True, False]
