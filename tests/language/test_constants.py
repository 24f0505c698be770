import pytest

from stancompare.language.constants import keeping_constants
from stancompare.language.source import source_of


@pytest.mark.parametrize(
    ("written", "respelt"),
    [
        ("y[f(1, 2)] ~ normal(g(a, b), 1);", "target += normal_lpdf(y[f(1, 2)] | g(a, b), 1);"),
        ("if (a || b) z ~ std_normal ( );", "if (a || b) target += std_normal_lpdf(z );"),
        ("k ~ beta_binomial(n, a, b);", "target += beta_binomial_lpmf(k | n, a, b);"),
        ("y ~ poisson_like(a);", "target += poisson_like_lpdf(y | a);"),
        ("target += normal_lupdf(y | 0, 1);", "target += normal_lpdf(y | 0, 1);"),
        ('print("y ~ normal(a_lupdf)");', 'print("y ~ normal(a_lupdf)");'),
        (
            "y ~ cauchy(0, 1) T[0, ];",
            "{ y ~ cauchy(0, 1) T[0, ]; target += cauchy_lpdf(y | 0, 1) - cauchy_lupdf(y | 0, 1); }",
        ),
    ],
)
def test_each_statement_keeps_its_constants(written, respelt):
    program = "functions {{ real poisson_like_lpdf(real y, real a) {{ return 0; }} }} model {{ {} }}\n".format
    assert keeping_constants(source_of(program(written), "m.stan")).text == program(respelt)


def test_later_lines_keep_their_numbers():
    source = keeping_constants(source_of("model {\ny\n~ normal(0,\n1);\nz = 1;\n}", "m.stan"))
    assert [line.number for line in source.lines if "z = 1" in line.text] == [5]
