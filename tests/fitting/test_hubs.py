import pytest

from stancompare.fitting.hubs import _kinds

PEAK = """data { int N; vector[N] x; vector[N] y; array[N] int g; }
parameters { real position; real height; vector[2] u; real<lower=0> tau; }
model {
  position ~ normal(0, 10); height ~ normal(0, 1); tau ~ exponential(1); u ~ normal(0, SCALE);
  y ~ normal(u[g] + height * SHAPE, 1);
}"""


@pytest.mark.parametrize(
    ("shape", "scale", "rough"),
    [
        ("exp(-square(x - position))", "tau", {"position"}),
        ("inv(1 + (position - x) .^ 2)", "tau", {"position"}),
        ("exp(-(x - position) .* (x - position))", "tau", {"position"}),
        ("exp(-square(x - position))", "1", set()),
        ("(square(x) - position)", "tau", set()),
    ],
)
def test_a_peaks_position_is_scanned_beside_a_funnel(audited, shape, scale, rough):
    data = {"N": 3, "x": [0.1, 0.5, 0.9], "y": [0.3, 1.2, -0.4], "g": [1, 2, 2]}
    analysis = audited(PEAK.replace("SHAPE", shape).replace("SCALE", scale), data).analysis
    kinds = _kinds(analysis, {"position": [0], "height": [1], "u": [2, 3], "tau": [4]})
    assert {variable.name for variable in kinds.rough} == rough
