"""Each family's program against the priors as the manual states them, integrated here with no Stan."""

import itertools
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from formulas import table
from scipy import optimize, special, stats

import stancompare
from stancompare.fitting import compile_model
from stancompare.formulas import Quadrature
from stancompare.output import report
from stancompare.output.figures.data import groups as groups_figure
from stancompare.request import make_request
from stancompare.stan.toolchain import Machine

pytestmark = pytest.mark.slow
DATA = table(30).assign(side=["a", "b"] * 15)


def log_joint(family, outcome, scale=2**0.5 / 4, is_varying=False, tau_scale=1):
    """Return the density of (a, gamma, the logs of the others, any effects), and where to start its climb."""
    y, z = DATA[outcome].to_numpy()[:, None], stats.zscore(DATA.x.to_numpy())[:, None]
    modelled = np.log(y) if family == "lognormal" else y
    centre, spread = np.median(modelled), 1.4826 * stats.median_abs_deviation(modelled.ravel())
    trials = DATA.n.to_numpy()[:, None]

    def density(points):
        a, gamma, *logs = points.T
        eta, others, total = a + gamma * z, np.exp(logs), sum(logs)
        if family in ("bernoulli", "binomial"):
            unit, total = np.pi / 3**0.5, stats.logistic.logpdf(a)
            terms = stats.binom.logpmf(y, trials if family == "binomial" else 1, special.expit(eta))
        elif family in ("poisson", "negative_binomial"):
            unit, mean = 1, trials * np.exp(eta)
            total += stats.t.logpdf(a, 3, np.log((y.sum() + 0.5) / trials.sum()), 2.5)
            terms = stats.poisson.logpmf(y, mean)
            if logs:
                shape, total = np.minimum(others[0] ** -2, 1e8), total + stats.halfnorm.logpdf(others[0])
                terms = stats.nbinom.logpmf(y, shape, shape / (shape + mean))
        else:
            unit = others[0]
            total += stats.t.logpdf(a, 3, centre, 2.5 * spread) + stats.lognorm.logpdf(unit, 2, scale=spread)
            terms = stats.norm.logpdf(modelled, eta, unit) - (modelled if family == "lognormal" else 0)
            if family == "student_t":
                nu, prior = 1 + others[1], stats.gamma(2, scale=10)
                terms, total = stats.t.logpdf(y, nu, eta, unit), total + prior.logpdf(nu) - prior.logsf(1)
            elif is_varying:  # five groups of 6, whose effects add tau^2 to the variance of each one's mean
                means = np.array([(y - eta)[DATA.site == site].mean(axis=0) for site in range(1, 6)])
                alone, widened = (stats.norm.logpdf(means, 0, np.hypot(unit / 6**0.5, tau)) for tau in (0, others[1]))
                total += (widened - alone).sum(axis=0) + stats.halfcauchy.logpdf(others[1], 0, tau_scale * unit)
        return total + terms.sum(axis=0) + stats.cauchy.logpdf(gamma, 0, scale * unit)

    others = {"normal": 1 + is_varying, "lognormal": 1, "student_t": 2, "negative_binomial": 1}.get(family, 0)
    return density, np.zeros(2 + others)


def integrated(density, start):
    """Integrate by importance sampling at quasi-random points of a wide t distribution. Also return gamma's mean."""
    centre = optimize.minimize(lambda point: -density(point[None])[0], start, method="Nelder-Mead").x
    law, root = stats.t(3), 0.3 * np.eye(len(start))
    steps = law.ppf(stats.qmc.Sobol(len(start), rng=0).random(2**14))
    for _ in range(3):  # each round places the next one
        points, volume = centre + steps @ root.T, np.log(np.diag(root)).sum()
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(density(points), nan=-np.inf) - law.logpdf(steps).sum(axis=1)
        weights = special.softmax(logs)
        centre, root = weights @ points, np.linalg.cholesky(np.cov(points.T, aweights=weights))
    return special.logsumexp(logs) - np.log(len(logs)) + volume, centre[1]


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        *itertools.product(["y ~ x"], ["normal", "student_t", "lognormal"]),
        *itertools.product(["k ~ x + offset(log(n))"], ["poisson", "negative_binomial"]),
        ("sick ~ x", "bernoulli"),
        ("k | trials(n) ~ x", "binomial"),
        ("y ~ x + (1 | site)", "normal"),
    ],
)
def test_a_family_has_the_stated_priors(formula, family):
    result = stancompare.compare(formula, DATA, family=family, effort="quick", progress=False)
    (model,), outcome, is_varying = result.models.values(), formula.split()[0], "site" in formula
    exact, gamma = integrated(*log_joint(family, outcome, is_varying=is_varying))
    assert model.evidence.log_evidence == pytest.approx(exact, abs=4 * model.evidence.mcse + 0.01)
    assert model.coefficients["x"].mean == pytest.approx(gamma / DATA.x.std(ddof=0), abs=model.coefficients["x"].sd / 8)
    wider = model.priors[0].variants[1]
    exact, _ = integrated(*log_joint(family, outcome, 2**0.5 / 2, is_varying))
    assert wider.log_evidence == pytest.approx(exact, abs=4 * wider.mcse + 0.01)


def test_a_varying_term_is_weighed_under_other_priors_of_its_own_tau():
    result = stancompare.compare(["y ~ x", "y ~ x + (1 | site)"], DATA, effort="quick", progress=False)
    (row,), without = result.inclusion, integrated(*log_joint("normal", "y"))[0]
    for point in (row.narrower, row.wider):
        exact = integrated(*log_joint("normal", "y", is_varying=True, tau_scale=point.at))[0] - without
        assert point.log_bf == pytest.approx(exact, abs=4 * point.mcse + 0.01)
    assert row.narrower.log_bf - row.wider.log_bf > 0.5


@pytest.mark.parametrize("predictors", [["u"], ["u", "v"]])
def test_predictors_that_differ_only_between_a_few_groups_keep_their_priors_tails(predictors):
    rng, groups, size, count = np.random.default_rng(0), 6, 20, len(predictors)
    between = pd.DataFrame(rng.normal(size=(groups, 3)) * [1, 1, 4], columns=["u", "v", "level"])
    data = between.rename_axis("g").reset_index().loc[np.repeat(np.arange(groups), size)]
    y = data["y"] = data.level.to_numpy() + rng.normal(size=len(data))
    means, centre, spread = y.reshape(groups, size).mean(axis=1), np.median(y), 1.4826 * stats.median_abs_deviation(y)

    def density(points):
        """Given the scales, the groups' means are normal."""
        a, (sigma, tau, *mixing) = points[:, :1], np.exp(points[:, 1:].T[..., None])
        covariance = (sigma**2 / size + tau**2)[..., None] * np.eye(groups)
        for scale, column in zip(mixing, stats.zscore(between[predictors].to_numpy()).T, strict=True):
            covariance = covariance + (scale * sigma**2 / 8)[..., None] * np.outer(column, column)
        variances, axes = np.linalg.eigh(np.nan_to_num(covariance, posinf=1e100, neginf=-1e100))
        total = stats.norm.logpdf(np.einsum("ng,ngk->nk", means - a, axes), 0, np.sqrt(variances)).sum(
            axis=1, keepdims=True
        )
        total += stats.norm.logpdf(y, means.repeat(size), sigma).sum(axis=1, keepdims=True)
        total -= groups * stats.norm.logpdf(0, 0, sigma / size**0.5)
        total += stats.t.logpdf(a, 3, centre, 2.5 * spread) + stats.lognorm.logpdf(sigma, 2, scale=spread)
        total += stats.halfcauchy.logpdf(tau, 0, sigma) + stats.invgamma.logpdf(mixing, 0.5, scale=0.5).sum(axis=0)
        return total[:, 0] + points[:, 1:].sum(axis=1)

    result = stancompare.compare(f"y ~ {' + '.join(predictors)} + (1 | g)", data, effort="quick", progress=False)
    (model,), exact = result.models.values(), integrated(density, np.zeros(3 + count))[0]
    assert model.evidence.log_evidence == pytest.approx(exact, abs=3 * model.evidence.mcse + 0.002)


def test_each_group_has_its_own_effects():
    levels, slopes = np.array([3, -2, 0, 1, -2]), np.array([0.1, -0.2, 0.3, 0, -0.2])
    data = table(200).assign(x=lambda rows: 10 * rows.x)
    at = data.site - 1
    data["y"] = levels[at] + slopes[at] * (data.x - data.x.mean()) + np.random.default_rng(1).normal(size=200)
    result = stancompare.compare("y ~ x + w + (1 + center(x) || site)", data, effort="quick", progress=False)
    effects = result.table("varying")["mean"]
    for term, exact, error in (("(1 | site)", levels, 0.5), ("(0 + center(x) | site)", slopes, 0.03)):
        means = effects[term][list("12345")].to_numpy()
        np.testing.assert_allclose(means - means.mean(), exact, atol=error)
    assert [len(axes.get_yticklabels()) for axes in result.figure("varying").axes] == [5, 5]


def test_lines_that_share_their_start_get_a_slope_with_no_varying_intercept():
    rng, week, plant = np.random.default_rng(0), np.tile(np.arange(6), 8), np.repeat(np.arange(8), 6)
    data = {"week": week, "plant": plant, "y": 5 + rng.normal(2, 0.6, 8)[plant] * week + rng.normal(0, 0.4, 48)}
    formulas = ["y ~ week + (0 + week | plant)", "y ~ week + (0 + center(week) | plant)"]
    result = stancompare.compare(formulas, data, effort="quick", progress=False)
    assert result.bayes_factor(*formulas).log_bf > 20


def test_several_terms_are_fitted_without_chains_and_agree_with_quadrature():
    (model,) = stancompare.compare("y ~ x * arm + w + n", DATA, effort="quick", progress=False).models.values()
    fitted, quadrature = model.evidence.estimates["bridge"], Quadrature(model.design)
    variants = {1: fitted} | {variant.at: variant for variant in model.priors[0].variants}
    for factor, estimate in variants.items():
        exact, error = quadrature.evidence(factor)
        assert estimate.log_evidence == pytest.approx(exact, abs=4 * np.hypot(estimate.mcse, error))
    assert model.sampling.attempts == 0


def test_huge_counts_get_their_marginal_likelihood():
    rng = np.random.default_rng(0)
    x = stats.zscore(rng.normal(size=30))
    y = rng.poisson(2e8 * np.exp(0.1 * x))
    result = stancompare.compare("y ~ x", {"x": x, "y": y}, family="poisson", effort="quick", progress=False)
    # With such counts, Laplace's approximation is exact to many digits.
    rows, best = np.column_stack([np.ones(30), x]), np.array([np.log(2e8), 0.1])
    for _ in range(5):
        information = rows.T * (rate := np.exp(rows @ best)) @ rows
        best += np.linalg.solve(information, rows.T @ (y - rate))
    exact = stats.poisson.logpmf(y, rate).sum() + np.log(2 * np.pi) - np.linalg.slogdet(information)[1] / 2
    exact += stats.t.logpdf(best[0], 3, np.log(y.mean()), 2.5) + stats.cauchy.logpdf(best[1], 0, 2**0.5 / 4)
    evidence = result.models["y ~ x"].evidence
    assert evidence.log_evidence == pytest.approx(exact, abs=4 * evidence.mcse + 1e-3)


def test_a_tested_intercept_is_fitted_averaged_predicted_and_reported(tmp_path):
    data = DATA.assign(y=DATA.y - 1)
    stancompare.compare(["y ~ 1", "y ~ 0"], data, out=tmp_path, progress=False)
    result = stancompare.load(tmp_path)
    for model in result.models.values():
        estimate = model.evidence.estimates["bridge"]
        assert estimate.log_evidence == pytest.approx(
            Quadrature(model.design).evidence()[0], abs=4 * estimate.mcse + 1e-4
        )
    assert result.coefficients["Intercept"].probability == pytest.approx(result.probabilities["y ~ 1"])
    assert result.predict(data[:1], model="y ~ 0").rows[0].mean.value == 0
    assert "the intercept is tested" in " ".join(str(result).split())
    assert "centred on 0, and not on the data" in report.document(result, tmp_path).replace("\\", "")


def test_groups_get_the_evidence_for_terms_that_each_would_alone(tmp_path):
    formula, data = "y ~ x + w + n + k", table(60).assign(side=["a", "b"] * 30)
    result = stancompare.compare(formula, data, subsets=True, by="side", out=tmp_path, progress=False)
    assert [sum(bool(model.sampling) for model in group.models.values()) for group in result.groups.values()] == [4, 4]
    alone = stancompare.compare(formula, data[data.side == "b"], subsets=True, effort="quick", progress=False)
    row = stancompare.load(tmp_path).table().set_index("group").loc["b"]
    for term in alone.inclusion:
        assert row[f"inclusion_log_bf_{term.term}"] == pytest.approx(term.log_bf, abs=1e-6)
    assert row["coefficient_mean_x"] == pytest.approx(alone.coefficients["x"].averaged.mean, abs=0.005)
    assert "Inclusion Bayes factors" in str(result) and len(str(result).splitlines()) < 40
    assert "log inclusion Bayes factor" in groups_figure(result).axes[0].get_xlabel()
    assert "Inclusion Bayes factors" in report.document(result, tmp_path)


def test_y_on_1_is_the_built_in_model_and_a_written_program_is_its_formula(tmp_path):
    stancompare.write_formula("y ~ x + arm", tmp_path, DATA)
    mine = {"mine": {"data": tmp_path / "data.json"}}
    models = ["normal", "y ~ 1", "y ~ x + arm", f"mine={tmp_path / 'model.stan'}"]
    result = stancompare.compare(models, DATA, column="y", per_model=mine, effort="quick", progress=False)
    for factor in (result.bayes_factor("normal", "y ~ 1"), result.bayes_factor("mine", "y ~ x + arm")):
        assert abs(factor.log_bf) <= 4 * factor.mcse + 1e-4


def test_of_many_subsets_the_leading_ones_are_fitted_and_agree_with_quadrature(tmp_path):
    result = stancompare.compare(example="attitude", prior="jzs", out=tmp_path, progress=False)
    fitted = {name: model for name, model in result.models.items() if model.posterior is not None}
    assert len(result.models) == 64 and set(fitted) == set(list(result.probabilities)[:4])
    for model in fitted.values():
        estimate, exact = model.evidence.estimates["bridge"], Quadrature(model.design).evidence()[0]
        assert model.evidence.relative_log_evidence == exact
        assert estimate.log_evidence == pytest.approx(exact, abs=4 * estimate.mcse + 1e-4)
        assert model.loo.elpd is not None
    # This is what regressionBF of R's BayesFactor gives.
    assert result.bayes_factor("rating ~ complaints", "rating ~ 1").value == pytest.approx(417938.6, rel=1e-4)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 20e6


def test_formulas_that_need_a_fit_are_screened_and_resumed(tmp_path, capsys):
    options = {"subsets": True, "family": "poisson", "out": tmp_path, "effort": "quick"}
    first = stancompare.compare("k ~ x + w + side + sick", DATA, **options)
    assert len(first.inclusion) == 4 and all(row.wider.log_bf is not None for row in first.inclusion)
    capsys.readouterr()
    assert stancompare.compare("k ~ x + w + side + sick", DATA, **options).inclusion == first.inclusion
    assert "fitting" not in capsys.readouterr().err


@pytest.mark.parametrize("family", ["normal", "student_t", "poisson"])
def test_all_formulas_of_a_family_are_rewritten_to_one_program(family):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"y": rng.poisson(5, 30), "x": rng.normal(size=30), "g": np.arange(30) % 5})
    request = make_request(["y ~ 1", "y ~ x", "y ~ x + C(g)", "y ~ x + (1 | g)"], {"data": data, "family": family})
    models, tools, _ = request.prepare(request.load())
    with mock.patch("stancompare.fitting.compiled.load"):
        texts = {compile_model(model, model.audit(), Machine(tools, 1)).source.text for model in models}
    assert len(texts) == 1


def test_occam_halves_the_prior_with_a_slope_beside_a_varying_term():
    formulas = ["y ~ (1 | site)", "y ~ x + (1 | site)"]
    result = stancompare.compare(formulas, DATA, effort="quick", model_prior="occam", progress=False)
    assert [result.decision.model_prior[name] for name in result.models] == pytest.approx([2 / 3, 1 / 3])
