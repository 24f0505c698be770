// Finite normal mixture with ordered means
data {
  int<lower=1> K;
  int<lower=1> N;
  array[N] real y;
}
parameters {
  simplex[K] w;
  ordered[K] mu;
  vector<lower=0>[K] sigma;
}
model {
  vector[K] log_w = log(w);
  mu ~ normal(0, 6);
  sigma ~ lognormal(0, 0.7);
  for (n in 1:N) {
    vector[K] lp = log_w;
    for (k in 1:K) {
      lp[k] += normal_lpdf(y[n] | mu[k], sigma[k]);
    }
    target += log_sum_exp(lp);
  }
}
