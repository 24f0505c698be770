"""Programs in the syntax of Stan 2.32 and older."""

import pytest
import stanli

import stancompare
from stancompare.errors import InputError
from stancompare.wording import quoted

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
    assert "old syntax" in message and message.endswith(f"stancompare convert {quoted(str(path))}")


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


@pytest.mark.slow
def test_a_converted_program_passes_the_audit_and_replaces_no_file(stan_file):
    old = stan_file(OLD, "old")
    new = stancompare.convert(old)
    assert stancompare.check([new], {"N": 2, "y": [1, 2]}, progress=False).models["old_new"].evidence.status == "ok"
    for target in (None, old):
        with pytest.raises(InputError, match="already exists"):
            stancompare.convert(old, target)
    assert old.read_text() == OLD


# With N = 3 and k = {-1, 2, -4}, each adds this value to the target when Stan 2.32 compiles it.
REAL_IN_OLD_STAN = {
    "target += fabs(1 - N) / 4;": 0.5,
    "target += 1 / fabs(N + 1);": 0.25,
    "target += fabs(N) ./ 2;": 1.5,
    "target += (fabs(fabs(N) - 4) + fabs(k[2])) / 2;": 1.5,
    "target += -fabs (\n N /* ) */ ) ^ 2 / 2; # fabs(": -4.5,
    "target += sum(fabs(k)) / 2;": 3.5,
    "target += fabs({k, k})[2, 1] / 2;": 0.5,
    "real a = 3; a /= fabs(N) / 2; target += a;": 2,
    "target += which(fabs(N));": 2,
    "target += half_the_gap(1, N + 1);": 1.5,
    "target += if_else(N > 1, 1, 0) / 2;": 0.5,
    "target += 1 / if_else(N > 5, 1, if_else(N > 1, 4, 8));": 0.25,
    "target += which(if_else(N, 1, 0));": 2,
    "target += k[if_else(N > 1, 2, 1)] / 4.0;": 0.5,
    "int j = if_else(N > 1, 3, 0); target += j / 2;": 1,
    "target += abs(N) / 2 + N / 2;": 2,
}


@pytest.fixture
def old_program(tmp_path):
    """Both files start with a byte-order mark, as some editors on Windows write them."""

    def write(model):
        (tmp_path / "parts").mkdir()
        functions = """real which(int a) { return 1; } real which(real a) { return 2; }
            real half_the_gap(int a, int b) { return fabs(a - b) / 2; }"""
        (tmp_path / "parts" / "functions.stan").write_text(functions, "utf-8-sig")
        blocks = "functions {\n#include parts/functions.stan\n}\ndata { int N; int k[N]; }\nparameters { real mu; }"
        (tmp_path / "old.stan").write_text(f"{blocks}\nmodel {{\n{model}\n}}\n", "utf-8-sig")
        return tmp_path / "old.stan"

    return write


@pytest.mark.parametrize(("model", "value"), REAL_IN_OLD_STAN.items())
@pytest.mark.slow
def test_a_converted_program_has_the_same_density(old_program, model, value):
    text = stancompare.convert(old_program(f"target += mu; {model}")).read_text()
    density = stanli.Model(mir=stanli.stan_to_mir(text), data={"N": 3, "k": [-1, 2, -4]})
    assert density.log_prob_grad([0.125])[0] == pytest.approx(0.125 + value)


@pytest.mark.slow
def test_what_is_already_real_and_what_is_not_code_stay_as_written(old_program):
    text = stancompare.convert(old_program('print("fabs(1)"); target += fabs(mu) / N; // fabs(2)')).read_text()
    assert all(part in text for part in ('"fabs(1)"', "target += abs(mu) / N;", "// fabs(2)"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("int j = if_else(N > 1, 3, 0) / 2 * 2;", r"if_else\(N > 1, 3, 0\).* by hand"),
        ("#include absent.stan", "absent.stan"),
        ("target += unknown;", r"old\.stan', line 7"),
    ],
)
@pytest.mark.slow
def test_a_program_that_cannot_be_converted_leaves_no_file(old_program, tmp_path, model, message):
    with pytest.raises(InputError, match=message):
        stancompare.convert(old_program(model))
    assert not (tmp_path / "old_new.stan").exists()
