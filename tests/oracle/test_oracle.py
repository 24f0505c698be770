"""The audit against brute force on generated programs, and the brute force against known answers."""

from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from oracle.brute_force import Integral
from oracle.grammar import Model, Program, draw_model
from oracle.judge import Claim, judge
from oracle.likelihoods import COUNT, POSITIVE, REAL, Likelihood
from oracle.priors import Prior
from oracle.product import claim_of
from oracle.text import Text
from scipy import stats

HALF_NORMAL = Text("a ~ normal(0, 1);", "real<lower=0> a;")


def test_no_generated_program_gets_a_wrong_number_or_crashes_the_audit(tools):
    audit = partial(claim_of, toolchain=tools)
    judgements = [judgement for seed in range(30) for judgement in judge(draw_model(seed), audit)]
    assert [str(judgement) for judgement in judgements if judgement.result in ("wrong", "crashed")] == []
    counts = Counter(judgement.result for judgement in judgements)
    assert counts["ok"] >= 15 and counts["undecided"] <= 5
    assert sum(judgement.summed for judgement in judgements) >= 8


@pytest.mark.parametrize(
    ("statements", "parameters", "mass"),
    [
        ("a ~ cauchy(1, 2);", "real<lower=0> a;", stats.cauchy.sf(0, 1, 2)),
        ("a ~ cauchy(0, 1);", "real a;", 1),
        ("a ~ normal(1, 2) T[0, ];", "real<lower=0> a;", 1),
        ("target += gamma_lupdf(a | 3, 2);", "real<lower=0, upper=1> a;", stats.gamma.cdf(2, 3)),
        ("v ~ normal(0, 1);", "ordered[2] v;", 0.5),
        ("a + b ~ normal(0, 1);\na - b ~ normal(0, 1);", "real a; real b;", 0.5),
        ("", "real<lower=0, upper=3> a; real<lower=0, upper=a> b;", 4.5),
    ],
)
def test_an_integral_is_within_its_own_error_of_the_closed_form(statements, parameters, mass):
    with np.errstate(all="ignore"):
        estimate = Integral(Text(statements, parameters), precision=0.003).log
    assert abs(estimate.value - np.log(mass)) <= estimate.error + 1e-9 <= 0.003


def judged(correction, statements, outcome=REAL, observed=0.3, prior=HALF_NORMAL, **options):
    """Judge one hand-made program, of which an audit says `ok` with this correction."""
    data = Text(data=f"int N;\n{outcome.declaration}", values={"N": 1, "y": [observed]})
    likelihood = Likelihood("by hand", outcome, [], Text(statements), **options)
    model = Model(Prior("by hand", [prior], {}), likelihood, [Program(prior, Text(statements), data)])
    return judge(model, lambda _: Claim("ok", correction))[0]


def test_only_the_right_correction_passes():
    results = [judged(correction, "y ~ normal(a, 1);").result for correction in (np.log(2), 0, np.log(2) + 0.02)]
    assert results == ["ok", "wrong", "wrong"]


@pytest.mark.parametrize(
    ("statements", "outcome", "observed"),
    [("y ~ normal(0, 1 + a);", POSITIVE, 0.3), ("target += poisson_lpmf(y | a) - 0.1;", COUNT, 1)],
)
def test_the_total_over_the_outcome_shows_a_likelihood_that_the_grammar_took_for_normalised(
    statements, outcome, observed
):
    judgement = judged(np.log(2), statements, outcome, observed)
    assert judgement.result == "wrong" and "a total of 1" in judgement.reason


def test_the_intended_role_shows_a_censoring_term_that_was_normalised_as_a_prior():
    statements, prior = "y ~ exponential(a);\ntarget += -a * 2;", Text("a ~ exponential(1);", "real<lower=0> a;")
    results = [judged(made, statements, POSITIVE, prior=prior, sums_to_one=False).result for made in (0, np.log(3))]
    assert results == ["ok", "wrong"]


@pytest.mark.parametrize("statement", ["a ~ normal(0.1234, 0.0001);", "a ~ student_t(0.2, 0, 1);"])
def test_a_failed_quadrature_is_no_pass(statement):
    assert judged(0, "y ~ normal(tanh(a), 1);", prior=Text(statement, "real a;")).result == "undecided"


def test_stanli_answers_the_audits_question_about_a_hand_written_likelihood(tools):
    data = Text(data="int N; vector[N] y;", values={"N": 2, "y": [0.3, 0.9]})
    kernel = "target += -0.5 * dot_self(y - a)"
    texts = [data + HALF_NORMAL + Text(f"{kernel}{constant};") for constant in (" - 0.5 * N * log(2 * pi())", "")]
    claims = [claim_of(text, tools) for text in texts]
    assert [(claim.status, claim.reason) for claim in claims] == [("ok", ""), ("withheld", "not-normalised")]


def test_only_the_adapter_imports_the_product():
    modules = [path for path in Path(__file__).parent.glob("*.py") if not path.name.startswith("test_")]
    assert [path.name for path in modules if "stancompare" in path.read_text(encoding="utf-8")] == ["product.py"]
