"""Every family's evidence, scores and predictions against exact values. A new one needs an entry in `CASES`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from exact_families import CASES, GROUPS, ROWS

import stancompare
from stancompare.formulas import FAMILIES

pytestmark = pytest.mark.compiles

GRID = 0.003
"""The error of the exact values, which come from finitely many points."""
CENSORED = [(name, "y | cens(c)") for name, family in FAMILIES.items() if not family.is_discrete]


def fitted(family, case, **options):
    formula = f"{case.left} ~ x"
    result = stancompare.compare([formula], case.table, family=family, effort="quick", progress=False, **options)
    return result, result.models[formula]


@pytest.mark.parametrize(("family", "left"), [*((name, None) for name in FAMILIES), *CENSORED])
def test_evidence_scores_and_a_prediction_are_exact(family, left):
    case = replace(CASES[family], left=left or CASES[family].left)
    result, model = fitted(family, case)
    assert model.engine.name == "stanli"
    assert model.evidence.log_evidence == pytest.approx(case.log_evidence(), abs=4 * model.evidence.mcse + GRID)
    for loo, units in ((model.loo, np.arange(ROWS)), (fitted(family, case, leave_out="site")[1].loo, GROUPS)):
        assert loo.status == "ok"
        assert loo.elpd == pytest.approx(case.score(units), abs=4 * loo.mcse + GRID)

    (row,) = result.predict(pd.DataFrame({"x": [1.5], "n": case.table.n[0]})).rows
    for level, quantile in row.quantiles.items():
        low, high = quantile.value + (4 * quantile.mcse + 1e-6) * np.array([-1, 1])
        below, up_to = case.predictive_cdf(1.5, [low, high])
        assert below - GRID <= float(level) <= up_to + GRID
    if FAMILIES[family].largest == 1 or FAMILIES[family].takes_categories:  # whose quantiles say little
        mean = np.sum(1 - case.predictive_cdf(1.5, np.arange(case.table.n[0])))
        assert row.mean.value == pytest.approx(mean, abs=4 * row.mean.mcse + GRID)
