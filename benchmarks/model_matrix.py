"""Compare the design matrices of generated formulas with those of R's `model.matrix`, for fitted and for new rows.

    python benchmarks/model_matrix.py --rscript Rscript [--formulas 2000]

A formula must be refused, or span what R's matrix spans. The fitted and the new rows are stacked, so that the same
coefficients must serve both. It exits with status 1 if any differs.
"""

import argparse
import random
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from stancompare import InputError
from stancompare.formulas.parse import parse_formula
from stancompare.formulas.predictors import Predictors
from stancompare.inputs.data import load_data
from stancompare.inputs.tables import Table

FITTED, NEW = 150, 20
ONE_ARGUMENT = "abs sign floor ceiling round sqrt exp expm1 log log2 log10 log1p sin cos tanh atan asinh plogis"
TRANSFORMS = [
    *("poly(x, 2)", "poly(w, degree=3)", "poly(x, 2, raw=TRUE)", "scale(x)", "scale(w, scale=FALSE)", "scale(x, F)"),
    *("bs(x, df=4)", "bs(w, 3, degree=2)", "bs(x, knots=c(-0.5, 0.5))", "ns(x, 3)", "ns(w, knots=2)", "ns(w)"),
    *("factor(k)", "relevel(factor(a), ref='q')", "factor(k, levels=c(3, 1, 2))", "factor(x > 0)", "log(w, 3)"),
    *("log(`µ g`)", "scale(`c+`)", "scale(`c-`)", "I(I^2)", "log(yield)", "ifelse(x > 0, 'up', 'down')"),
]


def table() -> pd.DataFrame:
    rng, rows = np.random.default_rng(0), FITTED + NEW
    columns = {name: rng.uniform(1, 3, rows) for name in ("y", "w", "µ g", "c+", "c-", "I", "yield")}
    labels = {"a": list("pqr"), "b": list("uv"), "k": [1, 2, 3], "t": ["TRUE", "FALSE"]}
    frame = pd.DataFrame(columns | {name: rng.choice(some, rows) for name, some in labels.items()})
    # The new rows reach beyond the fitted ones.
    return frame.assign(x=rng.normal(size=rows) * np.repeat([1, 2], [FITTED, NEW])).round(6)


def expression(rng: random.Random, depth: int) -> str:
    """Write an expression with few brackets, so that its meaning rests on precedence."""
    if not depth:
        return rng.choice(["x", "w", "k", "x", "w", "2", "0.5", "t", "(a == 'p')", "(a %in% c('q', 'r'))", "(x > 0)"])
    first, second = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    operator = rng.choice(["+", "-", "*", "/", "^", "**", "%%", "%/%", ">", "<=", "==", "&", "|"])
    forms = [f"{first} {operator} {second}"] * 7 + [f"-{first}", f"!{first}", f"({first})", f"pmax({first}, {second})"]
    return rng.choice([*forms, f"{rng.choice(ONE_ARGUMENT.split())}({first})", f"ifelse(w > 2, {first}, {second})"])


def terms(rng: random.Random, depth: int) -> str:
    if not depth:
        plain = rng.choice(["x", "w", "a", "b", "t", "a", "b"])
        return rng.choice([plain] * 5 + [rng.choice(TRANSFORMS)] * 2 + [f"I({expression(rng, rng.randint(1, 3))})"])
    first, second = terms(rng, depth - 1), terms(rng, rng.randrange(depth))
    joined = f"{first} {rng.choice(['+', '+', '+', '-', ':', '*', '/', '%in%'])} {second}"
    rare = [f"({first} + {second})^2", f"({first} {rng.choice('+-')} {rng.choice('01')})"]
    return rng.choice([joined] * 6 + [f"({joined})"] * 3 + rare)


def ours(formula: str, fitted: Table, new: Table) -> np.ndarray:
    parsed, predictors = parse_formula(formula, fitted), Predictors(fitted)
    first, second = (x.matrix(parsed.fixed) for x in (predictors, Predictors(new, predictors.coding, is_new=True)))
    if set(parsed.fixed) - set(first.terms):  # as `make_design` does
        raise InputError("A term is the same in every row.")
    return np.column_stack(
        [np.full(FITTED + NEW, float(parsed.has_intercept)), np.vstack([first.values, second.values])]
    )


def spans(matrix: np.ndarray, other: np.ndarray) -> bool:
    """Tell whether each column of `other` is a combination of those of `matrix`."""
    matrix, other = (each / np.maximum(np.abs(each).max(axis=0), 1e-300) for each in (matrix, other))
    return np.allclose(matrix @ np.linalg.lstsq(matrix, other)[0], other, rtol=0, atol=1e-6)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--formulas", type=int, default=2000)
    options, rng = parser.parse_args(), random.Random(0)
    formulas = [f"y ~ {text}" for text in (*TRANSFORMS, ". - k", "(. - x - w - a)^2 - b:t")]
    while len(formulas) < options.formulas:
        formulas += [f"y ~ {terms(rng, rng.randint(1, 3))}", f"y ~ I({expression(rng, rng.randint(1, 3))})"]
    results: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table()[:FITTED].to_csv(folder / "fitted.csv", index=False)
        table()[FITTED:].to_csv(folder / "new.csv", index=False)
        (folder / "formulas.txt").write_text("\n".join(formulas) + "\n", encoding="utf-8")
        subprocess.run([options.rscript, Path(__file__).with_suffix(".R").resolve()], cwd=folder, check=True)
        tables = [load_data(folder / name).table for name in ("fitted.csv", "new.csv")]
        for at, formula in enumerate(formulas, 1):
            path = folder / f"{at}.bin"
            theirs = np.fromfile(path).reshape(-1, FITTED + NEW).T if path.exists() else None
            try:
                matrix = ours(formula, *tables)
            except InputError as error:
                reason = re.sub(r"`[^`]*`|I\(.*|rows? \d.*|\d+", "_", str(error).replace(formula, ""))[:75]
                results["refused, and R has no finite matrix" if theirs is None else f"refused: {reason}"] += 1
                continue
            if theirs is not None and spans(matrix, theirs) and spans(theirs, matrix):
                results["the same"] += 1
            else:
                results["DIFFERENT"] += 1
                print("different:", formula)
    for result, count in results.most_common():
        print(f"{count:6} {result}")
    return int("DIFFERENT" in results)


if __name__ == "__main__":
    raise SystemExit(main())
