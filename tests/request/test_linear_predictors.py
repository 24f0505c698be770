"""Correlated varying effects, and the linear predictors of `sigma` and `zi`."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import stancompare
from stancompare.errors import InputError
from tests.formulas import only, prepared, table

QUICK = {"effort": "quick", "progress": False}
POINTS = stats.qmc.Sobol(4, seed=0).random(2**12).T


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ (0 + x + w | site)", {}, "Add `1`"),
        ("y ~ (x + x:w | site)", {}, "Add `w`"),
        ("y ~ (x | site) + (w | site)", {}, "two bars"),
        ("y ~ (x | site) + (0 + x | site)", {}, "two bars"),
        ("y ~ (C(round(3 * x)) | site)", {}, "over 6 columns"),
        ("y ~ x; nu ~ w", {}, "only sigma or zi"),
        ("y ~ x; sigma ~ w; sigma ~ x", {}, "two formulas"),
        ("y ~ x; sigma ~ (1 | site)", {}, "only an intercept and fixed terms"),
        ("y ~ x; sigma ~ 0 + arm", {}, "only an intercept and fixed terms"),
        ("y ~ x; sigma ~ log(y)", {}, "reads the outcome"),
        ("k ~ x; sigma ~ w", {"family": "poisson"}, "no `sigma`"),
        ("y ~ x; sigma ~ w", {"prior": "jzs"}, "jzs"),
        ("y ~ x; sigma ~ w", {"prior": "sigma_x ~ normal(0, 1)"}, "no formula has"),
        ("tied ~ arm; sigma ~ arm", {}, "no spread"),
    ],
)
def test_what_has_no_meaning_here_is_refused(formula, options, message):
    with pytest.raises(InputError, match=message):
        prepared(formula, table().assign(tied=lambda data: data.y.where(data.arm != "low", 1)), **options)


def test_subsets_vary_the_terms_of_sigma_and_keep_a_bar_whole():
    formula = "y ~ x + (x | site); sigma ~ x + w"
    names = [f"y ~ {x}(1 + x | site); sigma ~ {terms}" for x in ("", "x + ") for terms in ("w", "x + w")]
    assert set(prepared(formula, subsets=True, keep="sigma ~ w")) == set(names)


def test_a_bar_does_not_depend_on_units_origins_or_baselines():
    data = table().assign(sex=lambda data: np.where(data.sick, "F", "M"))
    moved = data.assign(x=100 + 7 * data.x, sex=data.sex.replace("M", "A"))
    first, second = (only("y ~ (x * sex | site)", each).data["loading"] for each in (data, moved))
    np.testing.assert_allclose(first, second * [[1], [1], [-1], [-1]], atol=1e-12)
    np.testing.assert_allclose(first[3], stats.zscore(data.x) * stats.zscore(1 - data.sick))


class Normal:
    """An outcome of mean 0 whose covariance is given at many points of the prior. Any rows past `y` are new."""

    def __init__(self, y, covariances):
        self.y, self.covariances = np.asarray(y), covariances

    def logs(self, rows):
        roots = np.linalg.cholesky(self.covariances[:, rows][:, :, rows])
        white = np.linalg.solve(roots, self.y[rows, None])[..., 0]
        return (stats.norm.logpdf(white) - np.log(np.diagonal(roots, axis1=1, axis2=2))).sum(axis=1)

    def evidence(self, without=()):
        return special.logsumexp(self.logs(np.setdiff1d(range(len(self.y)), without))) - np.log(len(self.covariances))

    def elpd(self, groups):
        whole = self.evidence()
        return sum(whole - self.evidence(np.flatnonzero(groups == group)) for group in set(groups))

    def predicted(self, ends):
        """Return each new row's mean and standard deviation, and its probability below `ends`."""
        n, weights = len(self.y), special.softmax(self.logs(np.arange(len(self.y))))
        across = self.covariances[:, :n, n:]
        gains = np.linalg.solve(self.covariances[:, :n, :n], across)
        means = self.y @ gains
        variances = np.diagonal(self.covariances, axis1=1, axis2=2)[:, n:] - (gains * across).sum(axis=1)
        sd = np.sqrt(weights @ (variances + means**2) - (weights @ means) ** 2)
        return weights @ means, sd, weights @ stats.norm.cdf(ends, means, np.sqrt(variances))


def check(result, exact, groups, new):
    (model,) = result.models.values()
    assert model.engine.name == "stanli"
    assert model.evidence.log_evidence == pytest.approx(exact.evidence(), abs=4 * model.evidence.mcse + 0.01)
    assert model.loo.elpd == pytest.approx(exact.elpd(groups), abs=4 * model.loo.mcse + 0.03)
    found = result.predict(new).table()
    mean, sd, below = exact.predicted(found["97.5%"].to_numpy())
    np.testing.assert_allclose((found["mean"] - mean) / sd, 0, atol=0.06)
    np.testing.assert_allclose(below, 0.975, atol=0.008)
    return model


@pytest.mark.slow
@pytest.mark.parametrize("leave_out", [None, "site"])
def test_correlated_effects_have_exact_evidence_scores_and_predictions(leave_out):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(5, 2, 18), "site": np.repeat(list("abcdef"), 3)})
    data["y"] = np.repeat(np.linspace(-2, 2, 6), 3) * (1 + 0.4 * (data.x - 5)) + 0.5 * rng.normal(size=18)
    new = pd.DataFrame({"x": [9.0, 9.0, 2.0], "site": ["a", "new", "new"]})
    every = pd.concat([data, new])
    x, same = (every.x - data.x.mean()).to_numpy(), np.equal.outer(*[every.site.to_numpy()] * 2)
    sigma, level, slope, share = POINTS[:4, :, None, None]
    sigma, level, slope, rho = 0.4 + 0.4 * sigma, 0.5 + 2 * level, 0.2 + slope, 2 * stats.beta.ppf(share, 2, 2) - 1
    varying = level**2 + rho * level * slope * np.add.outer(x, x) + slope**2 * np.outer(x, x)
    exact = Normal(data.y, 1 + same * varying + sigma**2 * np.eye(len(x)))
    priors = ["Intercept ~ normal(0, 1)", "sigma ~ uniform(0.4, 0.8)", "sd(1 | site) ~ uniform(0.5, 2.5)"]
    options = {"prior": [*priors, "sd ~ uniform(0.2, 1.2)"], "hypothesis": "`cor(1, x | site)` > 0", **QUICK}
    result = stancompare.compare("y ~ (x | site)", data, leave_out=leave_out, **options)
    model = check(result, exact, data.site if leave_out else np.arange(18), new)
    weights = special.softmax(exact.logs(np.arange(18)))
    assert model.parameters["cor(1, x | site)"].mean == pytest.approx(weights @ rho.ravel(), abs=0.03)
    (test,) = result.hypotheses
    assert test.log_bf == pytest.approx(np.log(2 * weights @ (rho.ravel() > 0)), abs=4 * test.mcse + 0.005)


@pytest.mark.slow
def test_a_factor_in_a_bar_has_the_scaled_wishart_prior_in_any_coding():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"f": list("abcc") * 4, "site": np.repeat(list("pqrs"), 4)})
    data["y"] = np.repeat([-1.5, -0.5, 0.5, 1.5], 4) * (1 + 2 * (data.f == "b")) + 0.6 * rng.normal(size=16)
    new = pd.DataFrame({"f": ["b", "b", "c"], "site": ["p", "new", "new"]})
    every = pd.concat([data, new])
    # These contrasts are a rotation of the formula's own.
    columns = np.array([{"a": [1, 1, 2**0.5], "b": [1, 1, -(2**0.5)], "c": [1, -1, 0]}[label] for label in every.f])
    wishart = stats.wishart.rvs(6, np.eye(3), 2**15, rng)
    sizes = np.diagonal(wishart, axis1=1, axis2=2) @ [[1, 0, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]]
    spreads = rng.uniform(0.5, 2, (len(wishart), 2))[:, [0, 1, 1]] / np.sqrt(sizes)
    varying = columns @ (spreads[:, :, None] * wishart * spreads[:, None]) @ columns.T
    same, sigma = np.equal.outer(*[every.site.to_numpy()] * 2), rng.uniform(0.5, 0.9, (len(wishart), 1, 1))
    exact = Normal(data.y, same * varying + sigma**2 * np.eye(19))
    options = {"prior": ["sigma ~ uniform(0.5, 0.9)", "sd ~ uniform(0.5, 2)"], "leave_out": "site", **QUICK}
    model = check(stancompare.compare("y ~ 0 + (f | site)", data, **options), exact, data.site, new)
    assert set(model.parameters) == {"sigma", "sd(1 | site)", "sd(f | site)"}


@pytest.mark.slow
def test_a_predictor_of_sigma_has_exact_evidence_scores_and_predictions():
    data = pd.DataFrame({"g": ["a", "b"] * 10 + ["b"] * 4})
    data["y"] = np.random.default_rng(2).normal(size=24) * np.where(data.g == "b", 2, 0.6)
    new = pd.DataFrame({"g": ["a", "b"]})
    is_b = (pd.concat([data, new]).g == "b").to_numpy()
    column = (is_b - is_b[:24].mean()) / is_b[:24].std()
    sigma, effect = 0.5 + 2 * POINTS[0, :2048], np.clip(stats.cauchy.ppf(POINTS[1, :2048], 0, 2**0.5 / 4), -4, 4)
    spreads = sigma[:, None] * np.exp(np.outer(effect, column))
    exact = Normal(data.y, 1 + spreads[:, None] ** 2 * np.eye(26))
    priors = ["Intercept ~ normal(0, 1)", "sigma ~ uniform(0.5, 2.5)"]
    model = check(stancompare.compare("y ~ 1; sigma ~ g", data, prior=priors, **QUICK), exact, np.arange(24), new)
    weights = special.softmax(exact.logs(np.arange(24)))
    assert model.parameters["sigma_g[b]"].mean == pytest.approx(weights @ effect / is_b[:24].std(), abs=0.03)


@pytest.mark.slow
def test_a_predictor_of_zi_has_exact_evidence_and_predictions():
    data = pd.DataFrame({"w": np.arange(14.0), "k": [3, 5, 2, 0, 4, 3, 0, 6, 0, 0, 2, 0, 0, 0]})
    rate = np.exp(stats.norm.ppf(POINTS[0, :, None], 1, 0.5))
    zi = special.expit(
        special.logit(POINTS[1, :, None]) + stats.norm.ppf(POINTS[2, :, None], 0, 0.5) * (data.w.to_numpy() - 6.5)
    )
    terms = (zi * (data.k.to_numpy() == 0) + (1 - zi) * stats.poisson.pmf(data.k.to_numpy(), rate)).prod(axis=1)
    options = {"family": "zero_inflated_poisson", "prior": ["Intercept ~ normal(1, 0.5)", "zi_w ~ normal(0, 0.5)"]}
    result = stancompare.compare("k ~ 1; zi ~ w", data, **options, **QUICK)
    (model,) = result.models.values()
    assert model.engine.name == "stanli"
    assert model.evidence.log_evidence == pytest.approx(np.log(terms.mean()), abs=4 * model.evidence.mcse + 0.005)
    np.testing.assert_allclose(result.predict(data).table()["mean"], terms @ ((1 - zi) * rate) / terms.sum(), atol=0.06)
