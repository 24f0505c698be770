import numpy as np
import pytest
from scipy import stats

from stancompare.symbolic.random_points import random_env

GROUPED = """
functions {
  int differ(array[] int a, array[] int b) {
    for (k in 1:size(a)) if (a[k] != b[k]) return 1;
    return 0;
  }
}
data { int N; vector[N] y; array[N, 2] int visits; }
parameters { real mu; }
model {
  array[N] int done = rep_array(0, N);
  int i = 1;
  int pattern = 0;
  mu ~ normal(0, 1);
  while (i <= N) {
    array[N] int members;
    int size_of_group = 0;
    pattern += 1;
    for (j in i:N) {
      if (TAKEN && !differ(visits[j], visits[i])) {
        size_of_group += 1;
        members[size_of_group] = j;
        done[j] = 1;
      }
    }
    target += normal_lpdf(y[members[1:size_of_group]] | mu, pattern);
    while (i <= N && done[i]) i += 1;
  }
}"""
DATA = {"N": 5, "y": [0.3, -1.0, 2.0, 0.7, 1.1], "visits": [[1, 2], [1, 3], [1, 2], [2, 3], [1, 3]]}


def test_a_loop_that_groups_the_rows_gives_each_row_its_density(audited):
    result = audited(GROUPED.replace("TAKEN", "!done[j]"), DATA)
    assert (result.status, result.correction) == ("ok", 0)
    analysis = result.analysis
    trial = random_env(analysis.env, analysis.traced.parameters)
    total = sum(share.term.values(trial)[share.rows].sum(axis=0) for share in analysis.likelihood.shares)
    (mu,) = trial.parameters.values()
    expected = stats.norm(mu, np.c_[[1, 2, 1, 3, 2]]).logpdf(np.c_[DATA["y"]]).sum(axis=0)
    np.testing.assert_allclose(total, expected)


def test_a_loop_that_takes_a_row_twice_is_withheld(audited):
    twice = GROUPED.replace("TAKEN && !differ(visits[j], visits[i])", "j == N || !differ(visits[j], visits[i])")
    assert audited(twice, DATA).status == "unverified"


COUNTING = """
data {{ int N; array[N] int<lower=0, upper=1> z; vector[N] y; }}
parameters {{ real<lower=0, upper=1> p; }}
model {{
  int i = 1;
  int ones = 0;
  p ~ beta(2, 2);
  y ~ normal(p, 1);
  while (i <= N) {{ ones += z[i]; {inside} i += 1; }}
  {after}
}}"""


@pytest.mark.parametrize(
    ("inside", "after"),
    [
        ("", "target += ones * log(p);"),
        ("", "target += -0.5 * square(ones - p);"),
        ("if (z[i] == 1) z[i] ~ bernoulli(p);", ""),
        ("z[i] ~ bernoulli(p / (1 + ones));", ""),
        ("", "z ~ bernoulli(p / (1 + ones));"),
        ("", "for (n in 1:N) target += z[n] * log(p / (1 + ones)) + (1 - z[n]) * log1m(p / (1 + ones));"),
    ],
)
def test_data_that_steer_a_loop_are_not_taken_for_fixed_numbers(audited, inside, after):
    data = {"N": 3, "z": [1, 0, 1], "y": [0.1, 0.5, 0.9]}
    assert audited(COUNTING.format(inside=inside, after=after), data).status == "unverified"


def test_a_loop_that_never_ends_is_given_up(audited):
    text = """data { int N; vector[N] y; } parameters { real mu; }
    model { int i = 1; mu ~ normal(0, 1); while (i <= N) y[i] ~ normal(mu, 1); }"""
    assert audited(text, {"N": 2, "y": [0.1, 0.2]}).status == "unverified"
