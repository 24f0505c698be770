"""A prior that several models share is stretched in all of them, against a regression's closed form."""

import numpy as np
import pytest
from output import variants
from regression import PROGRAM, X, Y, columns, data
from scipy import stats

import stancompare

SEPARATE = """data { int N; matrix[N, 2] X; vector[N] y; }
parameters { vector[2] b; }
model { b[1] ~ normal(0, 1); b[2] ~ normal(0, 1); y ~ normal(X * b, 1); }"""


def evidence(scales):
    design = X[:, : len(scales)] * scales
    return stats.multivariate_normal(cov=np.eye(len(Y)) + design @ design.T).logpdf(Y)


def sensitivity(stan_file, small, large, text=PROGRAM):
    paths = [stan_file(PROGRAM, "small"), stan_file(text, "large")]
    per_model = {"small": {"constants": small}, "large": {"constants": large}}
    return stancompare.compare(paths, data(), per_model=per_model, progress=False).sensitivity


@pytest.mark.parametrize(
    ("text", "constants", "scales"),
    [(PROGRAM, columns(1, 1), [1, 1]), (PROGRAM, columns(1, 2), [1, 2]), (SEPARATE, {"X": X.tolist()}, [1, 1])],
    ids=["a longer vector", "a scale for each element", "a statement for each element"],
)
@pytest.mark.slow
def test_the_bayes_factor_under_a_shared_prior(stan_file, text, constants, scales):
    result = sensitivity(stan_file, columns(1), constants, text)
    (curve,) = result.priors
    assert (curve.name, sorted(curve.models)) == ("b", ["large", "small"])
    for point in curve.points:
        exact = evidence([point.at]) - evidence(point.at * np.array(scales))
        assert point.log_bf == pytest.approx(exact if result.numerator == "small" else -exact, abs=4 * point.mcse)


@pytest.mark.slow
def test_a_prior_is_shared_whatever_its_bounds(stan_file):
    result = sensitivity(stan_file, columns(1), columns(1) | {"low": 0.0})
    assert [sorted(curve.models) for curve in result.priors] == [["large", "small"]]


def test_a_prior_that_is_two_in_another_model_is_left_out(nb10_result):
    def keyed(name, *keys):
        model = nb10_result.models[name]
        priors = [model.priors[0].model_copy(update={"key": key}) for key in keys]
        return model.model_copy(update={"priors": priors})

    models = {"normal": keyed("normal", "first second"), "student_t": keyed("student_t", "first", "second")}
    result = variants.of(nb10_result, models).sensitivity
    assert result.priors == []
    assert "--vary" in result.summary
