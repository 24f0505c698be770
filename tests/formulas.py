"""Small tables for the tests of formulas, and their models without any fit."""

import numpy as np
import pandas as pd

from stancompare.request import make_request


def table(rows=40, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(5, 2, rows), "w": rng.uniform(1, 3, rows)})
    frame["arm"] = rng.permutation(np.resize(["low", "mid", "high"], rows))
    frame["site"] = rng.permutation(np.resize(np.arange(1, 6), rows))
    signal = 0.3 * (frame.x - 5) + 0.6 * (frame.arm == "mid")
    frame["y"] = np.exp(0.3 * (signal + rng.normal(size=rows)))
    frame["n"] = rng.integers(3, 9, rows)
    frame["k"] = rng.binomial(frame.n, 1 / (1 + np.exp(-signal)))
    frame["sick"] = rng.binomial(1, 1 / (1 + np.exp(-signal)))
    return frame


def prepared(formulas, data=None, **options):
    request = make_request(formulas, {"data": table() if data is None else data, **options})
    return {model.name: model for model in request.prepare(request.load())[0]}


def only(formula, data=None, **options):
    (model,) = prepared(formula, data, **options).values()
    return model
