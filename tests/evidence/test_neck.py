from functools import partial

import numpy as np
import pytest
from evidence.targets import Funnel
from scipy import special

from stancompare.evidence.neck import neck_mass
from stancompare.evidence.proposal import Fold
from stancompare.evidence.target import difference_hessian


@pytest.mark.parametrize("edge", [-1.4, -2.3])
def test_finds_the_mass_that_was_cut_from_a_funnel(edge):
    target = Funnel(10)
    draws = target.chains(np.random.default_rng(1)).reshape(-1, 10)
    draws = draws[draws[:, -1] > edge]
    fold = Fold(draws, *target.value_and_gradient(draws))
    hessian = partial(difference_hessian, target, np.full(10, 1e-5))
    assert neck_mass(fold, 9, edge, target, hessian) == pytest.approx(special.ndtr(edge) / special.ndtr(-edge), rel=0.2)
    assert neck_mass(fold, 9, draws[:, -1].max(), target, hessian) == 0
