"""Fits that CmdStan wrote, rounded as it rounds them."""

import re
import shutil

import numpy as np
import pytest
from scipy import integrate, special, stats

import stancompare

PROGRAM = """data { array[4] int counts; array[6] vector[2] y; }
parameters { simplex[4] p; cholesky_factor_corr[2] L; corr_matrix[3] R; real<lower=0, upper=1> q; }
model {
  p ~ dirichlet(rep_vector(2, 4)); counts ~ multinomial(p);
  L ~ lkj_corr_cholesky(1); y ~ multi_normal_cholesky(zeros_vector(2), L);
  R ~ lkj_corr(3); q ~ beta(4, 1);
}"""
COUNTS = np.array([12, 5, 30, 8])
Y = np.array([[0.5, 0.9], [-1.2, -0.4], [0.3, -0.2], [1.6, 1.1], [-0.7, -1.3], [0.1, 0.6]])
DATA = {"counts": COUNTS, "y": Y}


def exact():
    by_rho = integrate.quad(
        lambda r: stats.multivariate_normal([0, 0], [[1, r], [r, 1]]).pdf(Y).prod() / 2, -0.999, 0.999
    )[0]
    by_counts = special.gammaln(COUNTS.sum() + 1) - special.gammaln(COUNTS + 1).sum() + special.gammaln(8)
    return np.log(by_rho) + by_counts + special.gammaln(COUNTS + 2).sum() - special.gammaln(COUNTS.sum() + 8)


def sampled(tools, model, folder):
    """With the build that the comparison will use, whose switches are part of its data."""
    import cmdstanpy

    from stancompare.job.compiled import compile_model
    from stancompare.workers import Machine

    compiled = compile_model(model, model.audit(), Machine(tools, 1))
    (folder / "data.json").write_text(compiled.json())
    program = cmdstanpy.CmdStanModel(exe_file=compiled.build.executable)
    common = {"data": folder / "data.json", "seed": 3, "show_progress": False, "adapt_delta": 0.95}
    program.sample(sig_figs=6, save_warmup=True, output_dir=folder / "6", **common)
    fit = program.sample(sig_figs=8, output_dir=folder / "8", **common)
    program.variational(folder / "data.json", seed=3, require_converged=False, output_dir=folder / "advi")
    return fit


@pytest.fixture(scope="module")
def fits(stan_file, in_worker, tmp_path_factory):
    from stancompare.request import make_request

    path, folder = stan_file(PROGRAM), tmp_path_factory.mktemp("fits")
    request = make_request(path, {"data": DATA})
    fit = in_worker(sampled, request.prepare(request.load())[0][0], folder)

    def compare(given, data=DATA):
        return stancompare.compare(path, data, fits={"model": given}, progress=False).models["model"]

    return compare, folder, fit


def assert_exact(model):
    assert model.evidence.log_evidence == pytest.approx(exact(), abs=4 * model.evidence.mcse), model.findings
    assert model.evidence.mcse < 0.02


@pytest.mark.parametrize("digits", ["6", "8"])
def test_rounded_draws_give_the_exact_evidence(fits, digits):
    compare, folder, _ = fits
    model = compare(folder / digits)
    assert_exact(model)
    assert (model.sampling.chains, model.sampling.draws) == (4, 1000)
    (repaired,) = (found.message for found in model.findings if found.code == "draws-repaired")
    assert f"{digits} digits" in repaired


def test_the_draws_are_the_users_own_and_are_never_added_to(fits):
    compare, _, fit = fits
    model = compare(fit)
    np.testing.assert_allclose(model.posterior["posterior"]["q"].to_numpy().ravel(), fit.stan_variable("q"), atol=1e-8)
    assert all(variant.method != "refitted" for prior in model.priors for variant in prior.variants)


def test_a_draw_on_a_bound_is_put_back(fits, tmp_path):
    import arviz_base

    compare, _, fit = fits
    tree = arviz_base.from_dict(
        {"posterior": {name: x.reshape(4, 1000, *x.shape[1:]) for name, x in fit.stan_variables().items()}}
    )
    q = tree["posterior"]["q"].to_numpy()
    q[np.unravel_index(q.argmax(), q.shape)] = 1
    tree.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    for given in (tree, tmp_path / "fit.nc"):
        model = compare(given)
        assert_exact(model)
        assert "fit-unchecked" in [found.code for found in model.findings]
    assert "gradients" in compare(tree, DATA | {"counts": COUNTS[::-1]}).failure.message


def test_an_older_cmdstans_file_with_saved_warm_up(fits, tmp_path):
    compare, folder, _ = fits
    for path in (folder / "6").glob("*.csv"):
        text = (
            path.read_text().replace("save_warmup = true", "save_warmup = 1").replace("# Adaptation terminated\n", "")
        )
        (tmp_path / path.name).write_text(re.sub(r"# stanc.*\n", "", text), newline="\r\n")
    assert compare(tmp_path / "*.csv").evidence.log_evidence == compare(folder / "6").evidence.log_evidence


def test_one_chain_alone(fits):
    compare, folder, _ = fits
    model = compare(sorted((folder / "8").glob("*.csv"))[0])
    assert (model.sampling.chains, model.sampling.draws) == (4, 250)


def test_a_fit_from_other_data_is_refused(fits):
    compare, folder, _ = fits
    model = compare(folder / "6", DATA | {"counts": COUNTS + np.array([0, 1, 0, 0])})
    assert (model.failure.bad_input, model.evidence.log_evidence) == (True, None)
    assert "not a fit of this program to these data" in model.failure.message


def test_what_is_no_whole_fit_is_refused_before_anything_runs(fits, tmp_path):
    compare, folder, _ = fits
    first, second, *_ = sorted((folder / "8").glob("*.csv"))
    (tmp_path / "cut.csv").write_bytes(second.read_bytes()[:-9000])
    shutil.copy(first, tmp_path / "again.csv")
    for given, message in [
        (folder / "advi", "made by `variational`"),
        (tmp_path / "none", "no fit at"),
        ([first, tmp_path / "cut.csv"], "did not finish"),
        ([first, tmp_path / "again.csv"], "same chain twice"),
    ]:
        with pytest.raises(stancompare.InputError, match=message):
            compare(given)
