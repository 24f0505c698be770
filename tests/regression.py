"""A regression whose size, prior and grouping of `log_lik` are data, so that one build serves many tests."""

import numpy as np

PROGRAM = """data { int N; int K; matrix[N, K] X; vector[N] y; vector[K] s; real low; int G; array[N] int group; }
parameters { vector<lower=low>[K] b; }
model { b ~ normal(0, s); y ~ normal(X * b, 1); }
generated quantities {
  vector[G] log_lik = rep_vector(0, G);
  for (n in 1:N) log_lik[group[n]] += normal_lpdf(y[n] | X[n] * b, 1);
}"""
_rng = np.random.default_rng(1)
X = _rng.normal(size=(24, 2))
Y = X @ [0.8, 0.2] + _rng.normal(size=24)


def data(group_size=1):
    return {"N": 24, "y": Y, "G": 24 // group_size, "group": 1 + np.arange(24) // group_size}


def columns(*scales):
    """The constants of a model with one coefficient for each prior scale."""
    return {"K": len(scales), "X": X[:, : len(scales)].tolist(), "s": list(scales), "low": -50.0}
