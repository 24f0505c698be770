"""The audit's work, counted in function calls, grows no faster than the program."""

import cProfile
import pstats

import numpy as np
import pytest

DATA = {"N": 3, "y": [0.1, -0.4, 1.2]}
# What is declared, what comes first, the line that is repeated, and the outcome's mean.
SHAPES = {
    "scalar parameters": ("real b{i};", "", "b{i} ~ normal(0, 1);", "mu"),
    "cut priors": ("real<lower=0> b{i};", "", "b{i} ~ normal(0, exp(mu));", "mu"),
    "priors renormalised by hand": ("real<lower=0> b{i};", "", "target += normal_lpdf(b{i} | 0, {i}) + log(2);", "mu"),
    "a chain of priors": ("real b{i};", "real m = mu;", "b{i} ~ normal(m, 1); m = b{i};", "m"),
    "a long predictor": ("real b{i};", "real m = mu;", "b{i} ~ normal(0, 1); m += {i} * b{i};", "m"),
    "a chain of assignments": ("", "real m = mu;", "m = 0.5 * m + {i};", "m"),
    "a value that is used twice": ("", "real m = mu;", "m = 0.5 * m + sin(m);", "m"),
    "elements in turn": ("", "vector[200] m = rep_vector(mu, 200);", "m[{i} + 1] = 0.5 * m[{i}];", "sum(m)"),
    "branches": ("", "real m = mu;", "if (N > {i}) m = m + 1; else m = 0.5 * m;", "m"),
}


def calls_in(audited, text, data):
    audited(text, data)  # this reads the program, and pays for imports
    profile = cProfile.Profile()
    assert profile.runcall(audited, text, data).status == "ok"
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("shape", SHAPES)
def test_ten_times_the_program_takes_at_most_twelve_times_the_work(audited, shape):
    declared, start, line, mean = SHAPES[shape]

    def program(size):
        parameters, lines = (" ".join(text.format(i=i + 1) for i in range(size)) for text in (declared, line))
        return f"""data {{ int N; vector[N] y; }} parameters {{ real mu; {parameters} }}
        model {{ mu ~ normal(0, 1); {start} {lines} y ~ normal({mean}, 1); }}"""

    assert calls_in(audited, program(150), DATA) <= 12 * calls_in(audited, program(15), DATA)


def test_the_sum_over_the_words_of_a_topic_model_ends_with_the_vocabulary(audited):
    text = """data { int V; int N; array[N] int word; }
    parameters { simplex[2] share; array[2] simplex[V] topic; }
    model {
      for (n in 1:N)
        target += log_sum_exp(log(share[1]) + log(topic[1, word[n]]), log(share[2]) + log(topic[2, word[n]]));
    }"""
    few, more = (calls_in(audited, text, {"V": size, "N": 40, "word": np.arange(40) % size + 1}) for size in (2, 20))
    # A sum that ran past the vocabulary would cost nearly the same for both.
    assert 3 * few < more < 12 * few


SUMMED_OUT = """data { int K; %s y; }
parameters { real<lower=0> lambda; real<lower=0, upper=1> p; }
model {
  int least = %s;
  vector[K - least + 1] lp;
  lambda ~ gamma(2, 1);
  for (N in least:K) lp[N - least + 1] = %s;
  target += log_sum_exp(lp);
}"""
BY_STAN = "poisson_lpmf(N | lambda) + binomial_lpmf(y | N, p)"
BY_HAND = "N * log(lambda) - lambda - lgamma(N + 1) + lchoose(N, y) + y * log(p) + (N - y) * log1m(p)"


@pytest.mark.parametrize(
    ("declared", "least", "term", "y", "status"),
    [
        ("int", "y", BY_STAN, 25, "ok"),
        ("int", "y", BY_HAND, 25, "ok"),
        ("array[3] int", "max(y)", BY_STAN, [25, 21, 28], "unverified"),  # until Stan is asked
    ],
)
def test_the_limit_of_a_sum_is_not_tried_as_the_outcome(audited, declared, least, term, y, status):
    few, many = (audited(SUMMED_OUT % (declared, least, term), {"K": limit, "y": y}) for limit in (40, 80))
    assert few.status == many.status == status
    assert few.analysis.env.steps == many.analysis.env.steps
