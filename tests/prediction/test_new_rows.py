"""Predictions against closed forms. Exact posterior draws stand in for a fit, so only the last tests compile."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stancompare
from stancompare import InputError, Result, Withheld
from stancompare.arrays import Arrays
from stancompare.comparison import assemble
from stancompare.options import Settings
from stancompare.output.report import document
from stancompare.records import Evidence, Inputs, Run
from stancompare.request import make_request

DRAWS = 4000
RNG = np.random.default_rng(5)
TABLE = pd.DataFrame(
    {"x": [1.0, 2, 4, 7, 8, 8], "g": list("bbaacc"), "y": [2.0, 1, 4, 6, 9, 8], "k": [0, 2, 1, 4, 3, 5]}
)
LINE = """data { int N; vector[N] x; vector[N] y; vector[N] k; }
transformed data { vector[N] z = (x - mean(x)) / sd(x); }
parameters { real a; real b; }
model { a ~ normal(0, 10); b ~ normal(0, 10); y ~ normal(a + b * z, 2); }"""
LEVEL = "data { int N; vector[N] y; } parameters { real a; } model { a ~ normal(0, 10); y ~ normal(a, 3); }"
GROUPS = """data { int N; int J; array[N] int<lower=1, upper=J> g; vector[N] y; %s }
parameters { real mu; real<lower=0> tau; %s }
model { mu ~ normal(0, 10); tau ~ exponential(1); %s }"""
CENTRED = GROUPS % ("", "vector[J] u;", "u ~ normal(mu, tau); y ~ normal(u[g], 1);")


def normal(mean, sd, *shape):
    return mean + sd * RNG.normal(size=(4, DRAWS // 4, *shape))


def fixed(value):
    return normal(np.array(value), 0, *np.shape(value))


@pytest.fixture(scope="module")
def fitted(stan_file):
    """Makes a result from programs, each with its posterior draws, and perhaps its log evidence with an error."""

    def make(*fits, data=TABLE):
        records = {}
        for at, (text, draws, *evidence) in enumerate(fits):
            request = make_request([stan_file(text, f"m{at}")], {"data": data})
            (model,), _, _ = request.prepare(request.load())
            inputs = Inputs(source=model.source.text, columns=model.columns).model_dump_json()
            arrays = Arrays({"posterior": draws}, constants=dict(model.data), inputs=inputs)
            log_evidence, mcse = evidence or (0.0, 0.0)
            update = {
                "evidence": Evidence(status="ok", log_evidence=log_evidence, mcse=mcse),
                "posterior": arrays.tree(),
            }
            records[model.name] = model.record(model.audit()).model_copy(update=update)
        versions = {"stancompare": "1", "CmdStan": "2"}
        run = Run(data="the data", checksum="", settings=Settings(), versions=versions)
        return Result(**dict(assemble(records, run, [], "equal", ())))

    return make


def assert_right(number, exact, largest_error=np.inf):
    assert abs(number.value - exact) <= 4 * number.mcse + 1e-9 and number.mcse < largest_error


def assert_follows(row, law):
    for level, quantile in row.quantiles.items():
        assert_right(quantile, law.ppf(float(level)), max(0.06 * law.std(), 0.6 * hasattr(law.dist, "pmf")))
    assert_right(row.mean, law.mean(), 0.03 * law.std())


@pytest.fixture(scope="module")
def two_models(fitted):
    line = LINE, {"a": normal(5, 0.8), "b": normal(3, 0.9)}, np.log(3), 0.0
    return fitted(line, (LEVEL, {"a": normal(4, 1.2)}))


def test_the_average_is_the_mixture_with_its_variance_split(two_models):
    new, grid = np.array([0.0, 20.0]), np.linspace(-50, 80, 10_000)
    predicted = two_models.predict({"x": new})
    assert predicted.weights == pytest.approx({"m0": 0.75, "m1": 0.25})
    # The predictor is standardised by the mean and sd of the fitted rows alone.
    for row, z in zip(predicted.rows, (new - TABLE.x.mean()) / TABLE.x.std(), strict=True):
        spread = 0.8**2 + (0.9 * z) ** 2
        laws = stats.norm(5 + 3 * z, np.sqrt(4 + spread)), stats.norm(4, np.hypot(3, 1.2))
        for level, quantile in row.quantiles.items():
            exact = np.interp(float(level), 0.75 * laws[0].cdf(grid) + 0.25 * laws[1].cdf(grid), grid)
            assert_right(quantile, exact, 0.5)
        assert_right(row.mean, 0.75 * (5 + 3 * z) + 0.25 * 4, 0.1)
        assert_right(row.noise, 0.75 * 4 + 0.25 * 9, 1e-9)
        assert_right(row.parameters, 0.75 * spread + 0.25 * 1.2**2, 0.05 * spread)
        assert_right(row.models, 0.75 * 0.25 * (1 + 3 * z) ** 2, 0.5)


def test_one_model_predicts_alone(two_models):
    predicted = two_models.predict({"unread": [1]}, model="m1")
    assert_follows(predicted.rows[0], stats.norm(4, np.hypot(3, 1.2)))
    assert "models" not in predicted.table() and "by `m1`" in str(predicted)


def test_the_error_includes_that_of_the_model_probabilities(fitted):
    result = fitted((LEVEL, {"a": fixed(0.0)}, 0.0, 0.1), (LEVEL, {"a": fixed(100.0)}))
    assert result.predict({"x": [1]}).rows[0].mean.mcse == pytest.approx(100 * 0.25 * 0.1, rel=0.3)


def test_the_error_allows_for_draws_that_repeat(fitted):
    draws = np.repeat(normal(0, 1)[:, ::20], 20, axis=1)
    (row,) = fitted((LEVEL, {"a": draws})).predict({"x": [1]}).rows
    assert row.mean.mcse == pytest.approx(np.sqrt(20 / DRAWS), rel=0.4)


@pytest.mark.parametrize(
    ("text", "effects"),
    [
        (CENTRED, [1.0, 2.0, 3.0]),
        (GROUPS % ("", "vector[J] u;", "u ~ std_normal(); y ~ normal(mu + tau * u[g], 1);"), [-2.0, -1.5, -1.0]),
    ],
    ids=["centred", "non-centred"],
)
def test_a_new_group_has_its_effect_integrated_out(fitted, text, effects):
    result = fitted((text, {"mu": fixed(5.0), "tau": fixed(2.0), "u": fixed(effects)}))
    predicted = result.predict({"g": ["c", "aa", "a"]})
    for row, law in zip(predicted.rows, [stats.norm(3, 1), stats.norm(5, np.sqrt(5)), stats.norm(1, 1)], strict=True):
        assert_follows(row, law)
    assert "the fit had no `aa`" in predicted.notes[0]


def test_a_new_group_brings_its_own_predictor(fitted):
    text = GROUPS % ("vector[J] w;", "vector[J] u;", "u ~ normal(mu * w, tau); y ~ normal(u[g], 1);")
    data = {"N": 3, "J": 2, "g": [1, 2, 2], "y": [1.0, 2, 3], "w": [0.5, 1]}
    result = fitted((text, {"mu": fixed(5.0), "tau": fixed(2.0), "u": fixed([1.0, 2.0])}), data=data)
    assert_follows(result.predict({"g": [3], "w": [4]}).rows[0], stats.norm(20, np.sqrt(5)))
    with pytest.raises(InputError, match="differs between the rows of one new group"):
        result.predict({"g": [3, 3], "w": [4, 5]})


def test_a_latent_value_of_each_row_is_integrated_out(fitted):
    text = """data { int N; vector[N] x; array[N] int k; } parameters { vector<lower=0>[N] rate; }
    model { rate ~ gamma(3, 0.5); for (n in 1:N) k[n] ~ poisson(rate[n] * x[n]); }"""
    (row,) = fitted((text, {"rate": fixed(np.ones(6))})).predict({"x": [2]}).rows
    assert_follows(row, stats.nbinom(3, 0.5 / 2.5))
    assert_right(row.noise, 12)
    assert_right(row.parameters, 48)


def test_a_transformed_outcome_is_predicted_on_its_own_scale(fitted):
    text = """data { int N; vector[N] y; } transformed data { vector[N] z = (y - mean(y)) / sd(y); }
    parameters { real a; real<lower=0> s; } model { a ~ normal(0, 1); s ~ exponential(1); z ~ normal(a, s); }"""
    (row,) = fitted((text, {"a": normal(1, 0.75), "s": fixed(1.0)})).predict({"x": [1]}).rows
    assert_follows(row, stats.norm(TABLE.y.mean() + TABLE.y.std(), 1.25 * TABLE.y.std()))
    assert_right(row.noise, TABLE.y.var())
    assert_right(row.parameters, 0.75**2 * TABLE.y.var())


def test_a_matrix_is_centred_as_in_the_fit(fitted):
    text = """data { int N; int K; matrix[N, K] X; vector[N] y; }
    transformed data { matrix[N, K] C; for (j in 1:K) C[, j] = X[, j] - mean(X[, j]); }
    parameters { vector[K] b; } model { b ~ normal(0, 1); y ~ normal(C * b, 1); }"""
    result = fitted((text, {"b": fixed([1.0, 10.0])}), data=TABLE.rename(columns={"x": "X1", "k": "X2"}))
    assert_follows(result.predict({"X1": [9], "X2": [3]}).rows[0], stats.norm(4 + 5, 1))


def test_a_moment_that_does_not_exist_is_not_given(fitted):
    predicted = fitted((LEVEL.replace("normal(a", "student_t(2, a"), {"a": fixed(1.0)})).predict({"x": [1]})
    assert predicted.rows[0].noise is None and "infinite" in predicted.notes[0]
    assert_right(predicted.rows[0].quantiles["0.975"], stats.t(2, 1, 3).ppf(0.975), 1)
    (row,) = fitted((LEVEL, {"a": normal(0, 1) / normal(0, 1)})).predict({"x": [1]}).rows
    assert row.mean is None and row.parameters is None and row.quantiles["0.5"]


@pytest.mark.parametrize(
    ("effects", "model", "reason"),
    [
        ("sum_to_zero_vector[J] u;", "u ~ normal(0, 1); y ~ normal(u[g], 1);", "ties them to the fitted"),
        ("vector[J] u;", "y ~ normal(u[g], 1);", "improper"),
        ("vector[J] u;", "u ~ normal(0, 1); y ~ normal(u[g] - mean(u), 1);", "would change the distribution"),
        ("vector[J] u;", "u[J] ~ normal(0, 1); u[:J-1] ~ normal(u[2:], 1); y ~ normal(u[g], 1);", "depend on them"),
        ("vector[J] u;", "u ~ normal(0, 1); y[1] ~ normal(0, 1); y[2:] ~ normal(y[:N-1] + u[g[2:]], 1);", "other obs"),
    ],
)
def test_a_model_that_new_rows_would_change_is_withheld(fitted, effects, model, reason):
    result = fitted((GROUPS % ("", effects, model), {"mu": fixed(0.0), "tau": fixed(1.0), "u": fixed([-1.0, 0, 1])}))
    with pytest.raises(Withheld, match=reason):
        result.predict({"g": ["new"]})


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ({"z": [1]}, {}, "no column `x`"),
        ({"x": [1, None]}, {}, "`x`.* row 1"),
        ({"x": ["high"]}, {}, "only numbers"),
        ({"x": [1], "k": [1, 2]}, {}, "lists of one length"),
        ({"x": np.zeros(10_001)}, {}, "10,000"),
        ({"x": [1]}, {"model": "m2"}, "no model `m2`"),
    ],
)
def test_bad_rows_are_refused(two_models, rows, options, message):
    with pytest.raises(InputError, match=message):
        two_models.predict(rows, **options)


def test_a_label_without_an_effect_is_refused(fitted):
    text = CENTRED.replace("int J;", "").replace("J", "3")
    result = fitted((text, {"mu": fixed(5.0), "tau": fixed(2.0), "u": fixed([1.0, 2, 3])}))
    with pytest.raises(InputError, match=r"`g` has `d` in the data, but the fit had only `b`, `a` and `c`"):
        result.predict({"g": ["d"]})


def test_a_program_reads_new_rows_as_it_read_the_fitted_ones(fitted, tmp_path):
    text = """data { int N; vector[N] x; vector[N] t; vector[N] y; } parameters { real b; }
    model { b ~ normal(0, 1); y ~ normal(b * x + t, 1); }"""
    (tmp_path / "fit.csv").write_text("y;x;t\n1,5;1.200;TRUE\n2,5;2.400;FALSE\n0,5;3.100;TRUE\n")
    (tmp_path / "new.csv").write_text("x;t\n1.500;True\n")
    result = fitted((text, {"b": fixed(2.0)}), data=tmp_path / "fit.csv")
    assert result.predict(tmp_path / "new.csv").rows[0].mean.value == pytest.approx(3001)


def test_the_report_has_the_predictions(nb10_result, tmp_path):
    predicted = nb10_result.predict(pd.DataFrame({"unread": [1]}, index=["<b>next"]))
    assert predicted.table().loc["<b>next", "median"] == pytest.approx(404.3, abs=0.3)
    text = document(nb10_result.model_copy(update={"predictions": predicted}), tmp_path)
    assert "## Predictions for new rows" in text and r"\<b\>next" in text


def test_the_command_predicts_from_a_saved_run(cli, known_sigma, tmp_path):
    data = {"N": 3, "y": [1.0, 2.0, 6.0], "sigma": 2, "prior_mean": 0, "prior_sd": 2}
    stancompare.compare(known_sigma(), data, out=tmp_path / "out", effort="quick", progress=False)
    (tmp_path / "new.csv").write_text("name\nnext\n")
    done = cli("predict", tmp_path / "out", "--data", tmp_path / "new.csv", "--json")
    (row,) = json.loads(done.stdout)["rows"]
    assert_follows(stancompare.records.PredictedRow(**row), stats.norm(9 / 4, np.sqrt(5)))
    assert cli("predict", tmp_path / "out", "--data", tmp_path / "absent.csv").returncode == 2
    header, line = cli("predict", tmp_path / "out", "--data", tmp_path / "new.csv", "--csv").stdout.splitlines()
    assert float(line.split(",")[header.split(",").index("mean")]) == row["mean"]["value"]
