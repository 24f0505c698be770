"""Each line that a finding suggests, put into its program and read by the real stanc."""

import itertools
import re
from pathlib import Path

import pytest

from stancompare.errors import InputError
from stancompare.symbolic.distributions import RULES, WITHOUT_TAILS

DATA = {"N": 3, "y": [0.5, 1.5, 2.0], "x": [1.0, 3.0, 2.0], "k": [0, 2, 1]}
HEAD = """functions { real my_prior_lpdf(real value) { return -value; } }
data { int N; vector[N] y; vector[N] x; array[N] int k; }"""
NUMBERS = ["centre", "scale", "limit", "L", "U", "mu", "sigma", "weight", "first_log_density", "second_log_density"]
NUMBERS += ["rate", "kappa", "lower_bound", "upper_bound"]
TO_FILL_IN = {name: f"real {name} = 1;" for name in NUMBERS} | {
    "nu": "real nu = 5;",
    "Sigma": "matrix[3, 3] Sigma = identity_matrix(3);",
    "L_Sigma": "matrix[3, 3] L_Sigma = identity_matrix(3);",
}


def program(parameters, model):
    constants = [text for name, text in TO_FILL_IN.items() if not re.search(rf"\b{name};", parameters)]
    return f"{HEAD}\ntransformed data {{ {' '.join(constants)} }}\nparameters {{ {parameters} }}\nmodel {{\n{model}\n}}"


def suggested(audited, parameters, model):
    findings = audited(program(parameters, model), DATA).findings
    return [line for reported in findings if reported.instead for line in reported.instead.splitlines()]


CONSTRAINED = [
    *(f"{kind}[3]" for kind in ("simplex", "ordered", "positive_ordered", "sum_to_zero_vector", "corr_matrix")),
    *(f"{kind}[3]" for kind in ("cov_matrix", "cholesky_factor_corr", "cholesky_factor_cov")),
    *(f"{kind}_matrix[3, 4]" for kind in ("row_stochastic", "column_stochastic", "sum_to_zero")),
]
PLAIN = [
    f"{kind}{bounds}{sizes}"
    for kind, sizes in (("real", ""), ("vector", "[2]"), ("row_vector", "[2]"), ("matrix", "[2, 3]"))
    for bounds in ("", "<lower=0>", "<upper=4e9>", "<lower=0, upper=1e10>")
]


@pytest.mark.parametrize(
    ("arrays", "kind"), list(itertools.product(["", "array[2]", "array[2, 1]"], CONSTRAINED + PLAIN))
)
def test_the_prior_suggested_for_each_type_is_accepted(audited, arrays, kind):
    parameters, likelihood = f"{arrays} {kind} p;", "y ~ std_normal();"
    (line,) = suggested(audited, parameters, likelihood)
    assert audited(program(parameters, f"{likelihood} {line}"), DATA).status == "ok"


def distribution(name, first=None):
    usual = {"real": "0.1", "probability": "0.4", "above": "9"}
    arguments = [usual.get(kind, "2") for kind in RULES[name].arguments.split()]
    return f"{name}({', '.join([first, *arguments[1:]] if first and arguments else arguments)})"


CONTINUOUS = [name for name, rule in RULES.items() if rule.variate == "real"]


@pytest.mark.parametrize("name", CONTINUOUS)
@pytest.mark.parametrize("bounds", ["lower=0.3, upper=2.7", "lower=0.3"])
def test_the_suggested_truncation_needs_no_correction(audited, name, bounds):
    parameters, prior = f"real<{bounds}> p;", distribution(name, {"pareto": "0.2", "frechet": "0.5"}.get(name))
    (line,) = suggested(audited, parameters, f"y ~ normal(p, 1); p ~ {prior};")
    mended = audited(program(parameters, f"y ~ normal(p, 1); {line}"), DATA)
    assert (mended.status, mended.correction) == ("ok", 0)


@pytest.mark.parametrize("name", CONTINUOUS)
@pytest.mark.parametrize("kind", ["real<lower=0.3>", "vector<lower=x / 9>[3]", "real<lower=exp(-q), upper=q + 1>"])
def test_both_readings_of_a_cut_parse(audited, read, name, kind):
    parameters, model = f"real<lower=0.1, upper=0.9> q; {kind} p;", "y ~ normal(p, 1);"
    lines = suggested(audited, parameters, f"{model} p ~ {distribution(name, 'q')};")
    assert len(lines) > 1
    for line in lines:
        read(program(parameters, f"{model} {line}"))


@pytest.mark.parametrize("kind", ["real", "vector[3]", "array[3] real"])
def test_the_bounds_suggested_for_an_angle_are_accepted(audited, kind):
    model = "y ~ normal(p, 1); p ~ von_mises(0, 1);"
    (line,) = suggested(audited, f"{kind} p;", model)
    assert audited(program(line, model), DATA).status == "ok"


def test_the_table_knows_where_stan_has_tails(read):
    def truncates(name):
        rule = RULES[name]
        arguments = ", ".join("1" for _ in rule.arguments.split())
        try:
            return bool(read(f"model {{ 1 ~ {name}({arguments}) T[0, 2]; }}"))
        except InputError:
            return False

    assert {name for name, rule in RULES.items() if rule.law and not truncates(name)} == WITHOUT_TAILS


MANUAL = (Path(__file__).parents[2] / "docs" / "findings.md").read_text()
EXAMPLES = re.findall(r"// before\nparameters \{([^\n]*)\}\nmodel \{(.*?)\}\n// after", MANUAL, re.DOTALL)


def test_the_suggestions_for_the_manuals_examples_parse(audited, read):
    lines = [(parameters, line) for parameters, model in EXAMPLES for line in suggested(audited, parameters, model)]
    assert len(lines) > 8
    for parameters, line in lines:
        read(program(parameters, line))
