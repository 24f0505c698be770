import pytest

from stancompare.language.solvers import MOST_STEPS, with_step_limit
from stancompare.language.source import Line, Source


@pytest.mark.parametrize(
    ("call", "limited"),
    [
        ("ode_rk45(f, [1, 2]', 0, {1, 2}, g(a, b))", "ode_rk45_tol(f, [1, 2]', 0, {1, 2}, 1e-6, 1e-6, N, g(a, b))"),
        ("ode_bdf (f,\nz, 0, t\n)", "ode_bdf_tol (f,\nz, 0, t\n, 1e-10, 1e-10, N)"),
        ("ode_adams_tol(f, z, 0, t, r, a, n, k)", "ode_adams_tol(f, z, 0, t, r, a, min({ n, N}), k)"),
        ("integrate_ode_rk45(f, z, 0, t, p, x, i)", "integrate_ode_rk45(f, z, 0, t, p, x, i, 1e-6, 1e-6, N)"),
        ("integrate_ode_bdf(f, z, 0, t, p, x, i, r, a,n)", "integrate_ode_bdf(f, z, 0, t, p, x, i, r, a, min({n, N}))"),
        ('print("ode_rk45(", my_ode_rk45(a))', 'print("ode_rk45(", my_ode_rk45(a))'),
    ],
)  # fmt: skip
def test_each_form_of_call_gets_the_limit_and_keeps_its_lines(call, limited):
    source = Source(tuple(Line(text, "a.stan", number) for number, text in enumerate(call.split("\n"), 1)))
    result = with_step_limit(source)
    assert result.text.strip() == limited.replace("N", str(MOST_STEPS))
    assert [line.number for line in result.lines] == [line.number for line in source.lines]
