"""Outcomes that are the same observations in another order or on another scale, and those that only seem to be."""

import conjugate
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stancompare
from stancompare.comparison import Sources, across_models, read_formula
from stancompare.comparison.maps import find_map
from stancompare.errors import InputError, Withheld
from stancompare.language.arithmetic import FUNCTIONS
from stancompare.output import repeat

Y = np.round(np.random.default_rng(1).lognormal(3, 0.4, 30), 2)
X = np.random.default_rng(2).normal(size=30)
SHUFFLE = np.random.default_rng(3).permutation(30)
ON_LOGS = {"sigma": 0.4, "prior_mean": 3.0, "prior_sd": 1.0}
REAL = """data {{ int N; vector[N] {0}; vector[N] x; }} parameters {{ real m; }}
model {{ m ~ normal(0, 9); {0} ~ normal(m * x, 1); }}"""
COUNT = """data {{ int N; array[N] int {0}; vector[N] x; }} parameters {{ real m; }}
model {{ m ~ normal(0, 1); {0} ~ poisson_log(m * x); }}"""


def significant(values, digits):
    return np.array([float(f"{value:.{digits}g}") for value in values])


@pytest.mark.parametrize("saved", [lambda z: z, lambda z: significant(z, 6), lambda z: np.float32(z).astype(float)])
@pytest.mark.parametrize(
    ("transform", "slope"),
    [
        (np.log, lambda y: 1 / y),
        (np.log10, lambda y: 1 / (y * np.log(10))),
        (lambda y: np.log(y / 7), lambda y: 1 / y),
        (np.sqrt, lambda y: 0.5 / np.sqrt(y)),
        (lambda y: 2 * y**0.37, lambda y: 0.74 * y**-0.63),
        (lambda y: 1 - 1 / y, lambda y: y**-2),
        (lambda y: 32 - 1.8 * y, lambda y: 1.8 + 0 * y),
        (lambda y: (y - y.mean()) / y.std(), lambda y: 1 / y.std() + 0 * y),
    ],
)
def test_a_map_has_its_jacobian(transform, slope, saved):
    noticed = find_map(Y, saved(transform(Y)), "y")
    assert noticed.log_slopes.sum() == pytest.approx(np.log(slope(Y)).sum(), abs=1e-8 + 4 * noticed.error)


@pytest.mark.parametrize(
    ("y", "z"),
    [
        (Y, np.log(Y) + 0.001 * (np.arange(30) == 7)),
        (Y, Y + 0.01 * (np.arange(30) == 7)),
        (Y, np.round(np.log(Y), 1)),
        (Y, np.round(Y)),
        (Y, stats.norm.ppf(stats.rankdata(Y) / 31)),
        (Y - 20, (Y - 20) ** 2),
        (Y, np.ones(30)),
        (Y[:4], np.log(Y[:4])),
        (np.arange(1.0, 31), np.arange(1991.0, 2021)),
    ],
)
def test_a_near_miss_is_no_map(y, z):
    assert find_map(y, z, "y") is None


@pytest.mark.parametrize("text", [*(f"{name}(y / 100)" for name in FUNCTIONS), "-(y^2 - 1) / (y + 3) * 2^(y / 9)"])
def test_a_formula_has_its_derivative(text):
    formula = read_formula(text)
    above, below = (formula.at({"y": Y + step}, "y")[0] for step in (1e-5, -1e-5))
    np.testing.assert_allclose(formula.at({"y": Y}, "y")[1], (above - below) / 2e-5, rtol=1e-6)


@pytest.mark.parametrize("text", ["log(y", "floor(y)", "y.real", "log(y, 2)", "'y'", "log", ""])
def test_a_formula_that_cannot_be_read_is_refused(text):
    with pytest.raises(InputError, match="--transform cannot read"):
        read_formula(text)


@pytest.fixture
def between(stan_file):
    """Check a model `a` of `y` and a model `b`, and give what is found between them."""

    def check(y, z, name="y", x=X, text=REAL, **options):
        programs = [stan_file(text.format("y"), "a"), stan_file(text.format(name), "b")]
        per_model = {"b": {"data": {"N": len(z), name: z, "x": x[: len(z)]}}}
        checked = stancompare.check(programs, {"N": 30, "y": y, "x": X}, per_model=per_model, progress=False, **options)
        (reported,) = (finding for model in checked.models.values() for finding in model.findings)
        return reported

    return check


def test_check_gives_the_jacobian_towards_the_raw_data(between):
    for reported in (
        between(Y, np.round(np.log(Y), 4), "Y"),
        between(np.log(Y), Y),
        between(Y, np.log(Y)[SHUFFLE], x=X[SHUFFLE]),
    ):
        assert (reported.code, reported.size) == ("outcome-jacobian", pytest.approx(-np.log(Y).sum()))
    assert between(np.sqrt(Y), Y).size == pytest.approx(-np.log(2 * np.sqrt(Y)).sum())


def test_a_declared_transform_is_held_to_the_data(between):
    z = special.logit(Y / 100)
    assert between(Y, z, transform={"b": "logit(y / 100)"}).size == pytest.approx(np.log(1 / Y + 1 / (100 - Y)).sum())
    assert between(Y, Y * np.exp(X), transform={"b": "y * exp(x)"}).size == pytest.approx(X.sum())
    assert "it gives" in between(Y, z, transform={"b": "logit(y / 101)"}).message
    assert "not one to one" in between(Y, (Y - 20) ** 2, transform={"b": "(y - 20)^2"}).message
    assert "a formula of `y`" in between(Y, z, transform={"b": "log(w)"}).message
    with pytest.raises(InputError, match="--transform names `c`"):
        between(Y, z, transform={"c": "log(y)"})


COUNTS, YES = np.round(Y).astype(int), (Y > 20).astype(int)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"y": Y, "z": Y[:28]}, "`b` has 1-28 of `y`, and `a` has 1-30"),
        ({"y": Y, "z": np.r_[Y[:29], 5]}, "in 1 of 30 places, first at `y[30]`: 5 against"),
        ({"y": Y, "z": special.logit(Y / 100)}, "--transform 'b="),
        ({"y": Y, "z": Y[SHUFFLE]}, "different values of `x`"),
        ({"y": Y, "z": Y[SHUFFLE], "x": X[SHUFFLE], "name": "w"}, "--outcome w,y"),
        ({"y": Y, "z": np.log(Y), "x": Y, "name": "w"}, "predicts its outcome from `x`"),
        ({"y": COUNTS, "z": 2 * COUNTS, "text": COUNT}, "Only a density has a Jacobian"),
        ({"y": COUNTS, "z": 2 * COUNTS, "text": COUNT, "transform": {"b": "2 * y"}}, "Only a density has a Jacobian"),
        ({"y": YES, "z": YES[SHUFFLE], "x": X + 1, "text": COUNT}, "may be chance"),
        ({"y": YES, "z": YES, "name": "w", "text": COUNT}, "Only the names differ"),
    ],
)
def test_another_outcome_is_told_what_differs(between, case, words):
    reported = between(**case)
    assert reported.code == "other-outcome" and words in reported.message


def test_counts_in_another_order_are_the_same_outcome(between):
    assert between(YES, YES[SHUFFLE], x=X[SHUFFLE], text=COUNT).code == "same-outcome"


@pytest.mark.slow
def test_forecasts_of_logs_get_the_jacobian_of_the_predicted_rows(known_sigma):
    data = {"logs": {"data": conjugate.data(np.log(Y), **ON_LOGS)}, "raw": {"data": conjugate.data(Y, sigma=8.0)}}
    options = {"leave_out": "future", "history": 10, "effort": "quick", "progress": False}
    result = stancompare.compare([known_sigma(name) for name in data], per_model=data, **options)
    exact = conjugate.evidence(np.log(Y), **ON_LOGS) - conjugate.evidence(np.log(Y[:10]), **ON_LOGS)
    assert result.models["logs"].loo.elpd == pytest.approx(exact - np.log(Y[10:]).sum(), abs=0.02)
    assert len(result.loo_differences) == 1


@pytest.mark.slow
def test_a_model_of_logs_in_another_order_is_put_on_the_raw_scale_once(known_sigma, tmp_path):
    def run():
        return stancompare.compare(
            [known_sigma("logs"), known_sigma("raw")],
            per_model={
                "logs": {"data": conjugate.data(np.log(Y)[SHUFFLE], **ON_LOGS)},
                "raw": {"data": conjugate.data(Y, sigma=8.0)},
            },
            out=tmp_path / "out",
            progress=False,
        )

    result, jacobian = run(), -np.log(Y)
    logs, exact = result.models["logs"], conjugate.evidence(np.log(Y), **ON_LOGS) + jacobian.sum()
    assert result.bayes_factor("logs", "raw").log_bf == pytest.approx(exact - conjugate.evidence(Y, 8.0), abs=0.01)
    for name in ("bridge", "laplace", "laplace_mle"):
        assert logs.evidence.estimates[name].log_evidence == pytest.approx(exact, abs=0.02)
    assert sum(dict(logs.likelihood.terms).values()) == pytest.approx(exact, abs=0.02)
    for variant in logs.priors[0].variants:
        stretched = conjugate.evidence(np.log(Y), **ON_LOGS | {"prior_sd": variant.at})
        assert variant.log_evidence == pytest.approx(stretched + jacobian.sum(), abs=0.03)
    terms = conjugate.loo(np.log(Y), **ON_LOGS) + jacobian
    gaps, (difference,) = terms - conjugate.loo(Y, sigma=8.0), result.loo_differences
    assert logs.loo.elpd == pytest.approx(terms.sum(), abs=0.1)
    assert -difference.elpd_diff == pytest.approx(abs(gaps.sum()), abs=0.1)
    assert difference.se == pytest.approx(np.sqrt(30 * gaps.var(ddof=1)), rel=0.03) and not difference.se_is_bound
    with pytest.raises(Withheld, match="different scales"):
        result.averaged_draws()

    for again in (run(), stancompare.load(tmp_path / "out")):
        assert again.to_json() == result.to_json() and str(again) == str(result)
    data = {"logs": {"y": np.log(Y)[SHUFFLE]}, "raw": {"y": Y}}
    assert across_models(result.models, Sources(data=data))["logs"].evidence == logs.evidence


@pytest.mark.slow
def test_tied_rows_are_paired_by_shared_data_or_else_the_error_is_a_bound(stan_file):
    y = np.round(X + np.random.default_rng(4).normal(size=30))
    programs = [stan_file(REAL.format("y"), name) for name in "ab"]

    def run(x, order):
        per_model = {"b": {"data": {"N": 30, "y": y[order], "x": x[order]}}}
        return stancompare.compare(programs, {"N": 30, "y": y, "x": X}, per_model=per_model, progress=False)

    settled = run(X, SHUFFLE)
    assert settled.loo_differences[0].se < 0.05 and not settled.loo_differences[0].se_is_bound
    assert settled.averaging.variance.models < 1e-3
    (in_order,), unsettled = run(X**3, np.arange(30)).loo_differences, run(X**3, SHUFFLE)
    (bound,) = unsettled.loo_differences
    assert bound.elpd_diff == pytest.approx(in_order.elpd_diff, abs=0.2)
    assert bound.se_is_bound and bound.se > in_order.se
    assert unsettled.stacking is None and not unsettled.influential and "cannot be paired" in unsettled.notes[0]


@pytest.mark.slow
def test_each_group_gets_the_jacobian_of_a_declared_transform(known_sigma):
    frame = pd.DataFrame({"y": Y, "z": np.log1p(Y), "site": ["north", "south"] * 15})
    result = stancompare.compare(
        [known_sigma("raw"), known_sigma("logs")],
        frame,
        by="site",
        constants={"sigma": 5.0, "prior_mean": 20.0, "prior_sd": 5.0},
        per_model={"logs": {"fill": {"y": "z"}, "constants": ON_LOGS}},
        transform={"logs": "log1p(y)"},
        progress=False,
    )
    for site, rows in frame.groupby("site"):
        exact = conjugate.evidence(rows.z, **ON_LOGS) - rows.z.sum()
        (factor,) = result.groups[site].bayes_factors
        assert factor.log_bf == pytest.approx(abs(exact - conjugate.evidence(rows.y)), abs=0.01)
    assert "--transform 'logs=log1p(y)'" in repeat.command(result.run, result.groups["north"].models)
