"""Formulas that were saved when all terms shared one prior scale, and every varying slope was centred.

The sample is of `y ~ g + scale(x) + (1 + x || s)` with --subsets, and `predicted.json` is what that version predicted.
"""

import json
import math
from pathlib import Path

import pytest

import stancompare
from stancompare.output import methods, report

FOLDER = Path(__file__).parent / "saved" / "formulas-shared-scale"


@pytest.fixture(scope="module")
def result():
    return stancompare.load(FOLDER)


@pytest.mark.parametrize("earlier", json.loads((FOLDER / "predicted.json").read_text()), ids=lambda each: each["model"])
def test_they_predict_as_they_did(result, earlier):
    predicted = result.predict(FOLDER / "new.csv", model=earlier["model"])
    for row, before in zip(predicted.rows, earlier["rows"], strict=True):
        quantiles = [(row.quantiles[level], value) for level, value in before["quantiles"].items()]
        for now, then in [(row.mean, before["mean"]), *quantiles]:
            assert now.value == pytest.approx(then["value"], abs=4 * math.hypot(now.mcse, then["mcse"]))


def test_they_report_as_they_did(result, tmp_path):
    assert "inclusion Bayes factor 17.4" in str(result)
    assert result.table("varying")["mean"]["(1 | s)", "r"] == pytest.approx(0.127151, abs=1e-6)
    stated = methods.paragraph(result.run, [result])
    assert "2), standardised effects ~ multivariate Cauchy(0, 0.354 sigma)" in stated
    assert "which makes theirs the Zellner-Siow prior" in stated and "each term" not in stated.lower()
    report.document(result, tmp_path)
    assert {"coefficients", "effects", "inclusion", "varying"} <= {path.stem for path in tmp_path.glob("*.png")}
