"""Which engine a model gets, that the two agree, and that a fault in the interpreter cannot reach a number."""

import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from engines import opened
from scipy import stats

import stancompare
from stancompare.errors import StancompareError
from stancompare.fitting import compile_model
from stancompare.output.methods import paragraph
from stancompare.request import make_request
from stancompare.run.job import run_job
from stancompare.stan.interpreter import Interpreter
from stancompare.stan.toolchain import Machine

Y = np.array([0.3, -1.2, 2.0, 0.8])
NORMAL = """data { int N; vector[N] y; } parameters { real mu; real<lower=0> unused; }
model { mu ~ normal(0, 2); unused ~ exponential(1); y ~ normal(mu, 1); }"""
EXACT = stats.multivariate_normal(np.zeros(4), 4 + np.eye(4)).logpdf(Y)
NO_COMPILER = {"compiler": None, "obstacle": "There is none here."}

EVERYTHING = """
functions {
  real part_lpmf(array[] int slice, int start, int end, real rate) { return poisson_lupmf(slice | rate); }
  void shrink_lp(real x) { x ~ double_exponential(0, 1); }
}
data { int N; vector[N] y; array[N] int k; matrix[N, 2] X; real top; array[2] int counts; }
parameters {
  real<upper=top> mu; real<lower=mu> above; real<lower=0, upper=3> sigma; vector<multiplier=sigma>[2] b;
  simplex[3] p; ordered[2] cuts; cholesky_factor_corr[3] L; corr_matrix[3] R; array[2] vector[3] z; real c;
}
transformed parameters { vector[N] eta = mu + X * b; shrink_lp(c); }
model {
  mu ~ std_normal();
  above - mu
    ~ exponential(2);
  sigma ~ normal(1, 2) T[0, 3];
  b ~ multi_student_t(4, zeros_vector(2), identity_matrix(2));
  p ~ dirichlet([1, 2, 3]); cuts ~ normal(0, 3); L ~ lkj_corr_cholesky(2.5); R ~ lkj_corr(1.5);
  z[1] ~ multi_normal_cholesky(p, L); z[2] ~ multi_normal(p, R);
  for (n in 1:N) y[n] ~ logistic(c > -1 ? eta[n] : 0, sigma);
  k[1] ~ categorical(p); k[2] ~ ordered_logistic(mu, cuts); k[3:3] ~ binomial(5, Phi(eta[3:3] / 10));
  target += reduce_sum(part_lupmf, counts, 1, sigma);
}"""
DATA = {"N": 4, "y": Y, "k": [2, 3, 1, 4], "X": np.c_[Y**2, np.cos(Y)], "top": np.inf, "counts": [0, 3]}


def model_of(program, data=None, **options):
    request = make_request(program, {"data": data or {"N": 4, "y": Y}, "effort": "quick", **options})
    return request.prepare(request.load())[0][0], request.settings


def readings(tools, model, engine):
    compiled = compile_model(model, audit := model.audit(), Machine(tools, 1, engine=engine))
    points = np.random.default_rng(1).normal(0, 0.7, (40, compiled.open().dimension))
    compiled.examine(audit.analysis, points)
    weights = np.linspace(-1, 1, compiled.slots)
    densities = compiled.open(), compiled.open(jacobian=False), compiled.open(weights=weights)
    values = compiled.open().constrain(points)
    evaluated = [part for density in densities for part in density.value_and_gradient(points)]
    return *evaluated, *compiled.terms(points), values, compiled.open().unconstrain(values)


def test_the_engines_agree_with_each_other_and_with_the_audit(in_worker, stan_file):
    model, _ = model_of(stan_file(EVERYTHING), DATA)
    for ours, theirs in zip(*(in_worker(readings, model, engine) for engine in ("stanli", "compiler")), strict=True):
        assert np.isfinite(theirs).all()
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


def transforms(tools, declarations, points):
    density = opened(tools, f"parameters {{ {declarations} }}")
    values = density.constrain(points)
    one_by_one = [density.model.param_constrain(point) for point in points]
    return values, one_by_one, density.unconstrain(values), bool(density.evaluator.intervals)


@pytest.mark.parametrize(
    ("declarations", "is_quick"),
    [
        ("real a; real<lower=2> b; real<upper=-1> c; vector<lower=-1, upper=5>[3] d;", True),
        ("real a; vector<lower=fmin(a - 50, -40)>[5] b;", False),
        ("array[2] vector[3] a;", False),
        ("vector<offset=1, multiplier=2>[6] a;", False),
    ],
)
def test_the_quick_transforms_are_stans(in_worker, declarations, is_quick):
    points = np.random.default_rng(1).normal(0, 3, (50, 6))
    values, one_by_one, back, was_quick = in_worker(transforms, declarations, points)
    np.testing.assert_allclose(values, one_by_one, rtol=1e-13)
    np.testing.assert_allclose(back, points, atol=1e-9)
    assert was_quick == is_quick


def run_with(tools, model, settings, fault=None, **changes):
    """Run the job with a fault planted in the interpreter."""
    density, constrain = Interpreter._log_density, Interpreter.constrain

    def faulty_density(self, stan_model, points, gradients, threads):
        values = density(self, stan_model, points, gradients, threads)
        is_whole, is_weighted = stan_model is self.model, json.loads(self.data_json).get("stancompare_weigh")
        if fault == "gradient" and gradients is not None:
            gradients[:, 0] *= 1.01
        is_off = {
            "density": is_whole and self.program.whole != self.program.parameters,
            "weighted density": is_weighted,
            "Jacobian": True,
        }
        return values + 0.001 * bool(is_off.get(fault))

    def faulty_constrain(self, points, out, transformed, generated, *rest):
        constrain(self, points, out, transformed, generated, *rest)
        if fault == "record of a term" and generated:
            out[:, -2:] = out[:, :-3:-1].copy()

    with mock.patch.multiple(Interpreter, _log_density=faulty_density, constrain=faulty_constrain):
        return run_job(model, settings, {}, Machine(replace(tools, **changes), 1)).record


def is_exact(record):
    return record.evidence.log_evidence == pytest.approx(EXACT, abs=4 * record.evidence.mcse)


def test_an_ordinary_program_needs_no_compiler(in_worker, stan_file):
    record = in_worker(lambda tools, *job: run_with(tools, *job, **NO_COMPILER), *model_of(stan_file(NORMAL)))
    assert (record.engine.name, record.findings) == ("stanli", []) and is_exact(record)


@pytest.mark.parametrize("fault", ["density", "gradient", "Jacobian", "record of a term", "weighted density"])
def test_a_fault_of_the_interpreter_sends_the_model_to_the_compiler(in_worker, stan_file, fault):
    record = in_worker(run_with, *model_of(stan_file(NORMAL)), fault)
    assert record.engine.name == "CmdStan" and f"its {fault} differs" in record.engine.reason
    assert is_exact(record)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("y ~ normal(mu, 1); }", "y ~ normal(mu, 1); } generated quantities { int k = to_int(mu); }", "drops"),
        ("y ~ normal(mu, 1)", "y ~ normal(atan2(mu, 2), 1)", "cannot evaluate the function `atan2`"),
        ("parameters", "transformed data { real u = std_normal_rng(); } parameters", "random"),
        ("model {", 'model { if (mu > 30) reject("far");', "answers from Stan itself"),
    ],
)
def test_what_cannot_be_confirmed_gets_no_number_without_a_compiler(in_worker, stan_file, old, new, reason):
    job = model_of(stan_file(NORMAL.replace(old, new)))
    with pytest.raises(StancompareError, match=f"{reason}.*No compiler can be had. There is none here"):
        in_worker(lambda tools: run_with(tools, *job, **NO_COMPILER))


def test_stanli_can_be_insisted_on_but_is_still_not_trusted(in_worker, stan_file):
    with pytest.raises(StancompareError, match=r"its density differs.*Leave out --engine"):
        in_worker(run_with, *model_of(stan_file(NORMAL), engine="stanli"), "density")


def test_a_built_in_model_is_compiled_or_says_why_not(in_worker):
    request = make_request(None, {"example": "nb10", "effort": "quick"})
    job = request.prepare(request.load())[0][1], request.settings
    compiled = in_worker(run_with, *job)
    interpreted = in_worker(lambda tools: run_with(tools, *job, **NO_COMPILER))
    assert (compiled.engine.name, interpreted.engine.name) == ("CmdStan", "stanli")
    assert interpreted.has("no-compiler") and not compiled.has("no-compiler")
    assert interpreted.evidence.log_evidence == pytest.approx(compiled.evidence.log_evidence, abs=1e-6)
    laplace = [record.evidence.estimates["laplace"].log_evidence for record in (compiled, interpreted)]
    assert laplace[0] == pytest.approx(laplace[1], abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "words"), [("auto", "interpreter stanli 0.24"), ("compiler", "with CmdStan 2.")])
def test_the_methods_name_the_engine(stan_file, engine, words):
    result = stancompare.compare(stan_file(NORMAL), {"N": 4, "y": Y}, engine=engine, effort="quick", progress=False)
    assert words in paragraph(result.run, [result])


@pytest.mark.slow
def test_a_compiler_is_installed_only_when_a_job_asks_for_it(tools, stan_file, monkeypatch):
    asked = []
    monkeypatch.setattr("stancompare.request.prepare._toolchain", lambda _: replace(tools, compiler=None))
    monkeypatch.setattr("stancompare.run.tasks.with_compiler", lambda lacking: asked.append(lacking) or tools)
    for engine, count in (("auto", 0), ("compiler", 1)):
        result = stancompare.compare(stan_file(NORMAL), {"N": 4, "y": Y}, engine=engine, effort="quick", progress=False)
        assert len(asked) == count and is_exact(result.models["model"])
