// Ordered probit regression with the category probabilities written out
data {
  int<lower=2> K;
  int<lower=0> N;
  vector[N] x;
  array[N] int<lower=1, upper=K> y;
}
parameters {
  real beta;
  ordered[K - 1] cuts;
}
model {
  beta ~ normal(0, 2);
  cuts ~ normal(0, 3);
  for (n in 1:N) {
    real eta = beta * x[n];
    vector[K] p;
    p[1] = Phi(cuts[1] - eta);
    for (k in 2:(K - 1)) {
      p[k] = Phi(cuts[k] - eta) - Phi(cuts[k - 1] - eta);
    }
    p[K] = 1 - Phi(cuts[K - 1] - eta);
    y[n] ~ categorical(p);
  }
}
