"""Too large a problem is refused from its declarations and its data, before the audit."""

import numpy as np
import pandas as pd
import pytest

import stancompare
from stancompare.request.model import Model

DATA = "data { int N; vector[N] y; }"
TOO_MANY_PARAMETERS = {
    "a literal size": ("", "vector[30000000] b;", "30,000,001"),
    "a size from the data": ("", "array[N] matrix[N, 3000] b;", "27,001"),
    "a size from transformed data": ("transformed data { int K = N * 9000; }", "vector[K] b;", "27,001"),
    "more than 64 bits": ("", "array[4194304] matrix[4194304, 4194304] b;", f"{2**66 + 1:,}"),
    "beside a size that only Stan knows": (
        "transformed data { int K = rank(y, 1); }",
        "vector[K] a; vector[26000] b;",
        "26,001",
    ),
}


@pytest.fixture
def no_audit(monkeypatch):
    monkeypatch.setattr(Model, "audit", lambda *_: pytest.fail("the audit ran"))


@pytest.mark.parametrize(("before", "declared", "count"), TOO_MANY_PARAMETERS.values(), ids=TOO_MANY_PARAMETERS)
def test_too_many_parameters(no_audit, stan_file, before, declared, count):
    path = stan_file(f"{DATA} {before} parameters {{ real mu; {declared} }} model {{ y ~ normal(mu, 1); }}")
    table = pd.DataFrame({"site": list("aaabbb"), "y": [1.0, 2.5, 4.0, 0.5, 1.5, 3.5]})
    for call, data, options in [
        (stancompare.compare, table.y[:3], {}),
        (stancompare.check, table.y[:3], {}),
        (stancompare.compare, table, {"by": "site"}),
    ]:
        with pytest.raises(stancompare.InputError, match=f"has {count} parameters, and the limit is 5,000"):
            call(path, data, progress=False, **options)


@pytest.mark.parametrize(
    ("likelihood", "outcome"),
    [
        ("y ~ normal(mu, 1);", None),
        ("for (n in 1:N) target += log_mix(0.5, normal_lpdf(y[n] | mu, 1), normal_lpdf(y[n] | 0, 1));", None),
        ("target += -dot_self(y - mu);", "y"),
    ],
)
def test_too_many_observations(no_audit, stan_file, likelihood, outcome):
    path = stan_file(f"{DATA} parameters {{ real mu; }} model {{ {likelihood} }}")
    with pytest.raises(stancompare.InputError, match="has 1,000,001 observations"):
        stancompare.check(path, {"N": 1_000_001, "y": np.zeros(1_000_001)}, outcome=outcome)


def test_predictors_are_not_counted_as_observations(stan_file):
    path = stan_file(
        "data { vector[20] y; matrix[20, 60000] X; } parameters { real mu; }"
        "model { mu ~ normal(0, 1); y ~ normal(mu * X[, 1], 1); }"
    )
    checked = stancompare.check(path, {"y": np.arange(20.0), "X": np.ones((20, 60_000))})
    assert checked.models["model"].outcome.size == 20


def test_too_many_draws(no_audit):
    with pytest.raises(stancompare.InputError, match="Lower --draws"):
        stancompare.compare(example="speeds", draws=10**7)
