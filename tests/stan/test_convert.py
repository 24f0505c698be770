"""Programs in the syntax of Stan 2.32 and older."""

import pytest

import stancompare
from stancompare.errors import InputError

OLD = """# A mean.
functions { real wide_log(real x, real s) { return normal_log(x, 0, s); } }
data { int N; real y[N]; }
parameters { real mu; }
model { real s; s <- 2; mu ~ wide(9.0); increment_log_prob(normal_log(y, mu, s)); }
"""


def refusal(path):
    with pytest.raises(InputError, match="Stan cannot read") as error:
        stancompare.check([path], {"N": 1}, progress=False)
    return str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "# A comment\nmodel { }",
        "data { int N; int<lower=0, upper=1> y[N]; }",
        "data { int N; vector[2] y[N, 3]; }",
        "functions { real f(real[] x) { return x[1]; } }",
        "model { vector[2] a; for (i in 1:2) a[i] <- 1; }",
        "model { increment_log_prob(1); }",
        "model { target += normal_log(1, 0, 1); }",
        "model { target += normal_cdf(1, 0, 1); }",
        "functions { real wide_log(real x) { return -x; } }\nmodel { 1.0 ~ wide(); }",
    ],
)
def test_old_syntax_is_named_with_the_command_that_converts_it(stan_file, text):
    path = stan_file(text)
    message = refusal(path)
    assert "old syntax" in message and message.endswith(f"stancompare convert {path}")


@pytest.mark.parametrize(
    "text",
    [
        "model { vector[2] a; real b = a[1] + c; }",
        "model { real a; if (a <-1) b = 1; }",
        'model { print("#", b); }',
        "model { 1.5 ~ poisson_log(1); }",
        "data { array[2] vector<lower=0>[3] a; real b c; }",
    ],
)
def test_another_mistake_is_not_called_old_syntax(stan_file, text):
    assert "old syntax" not in refusal(stan_file(text))


@pytest.mark.compiles
def test_a_converted_program_passes_the_audit_and_replaces_no_file(stan_file):
    old = stan_file(OLD, "old")
    new = stancompare.convert(old)
    assert stancompare.check([new], {"N": 2, "y": [1, 2]}, progress=False).models["old_new"].evidence.status == "ok"
    for target in (None, old):
        with pytest.raises(InputError, match="already exists"):
            stancompare.convert(old, target)
    assert old.read_text() == OLD
