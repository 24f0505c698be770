// Reaction times from two processes taken to be equally common
data {
  int<lower=1> N;
  vector<lower=0>[N] rt;
}
parameters {
  ordered[2] mu;
  real<lower=0> sigma;
}
model {
  mu ~ normal(-0.5, 1);
  sigma ~ exponential(2);
  for (n in 1:N) {
    target += log_sum_exp(lognormal_lpdf(rt[n] | mu[1], sigma), lognormal_lpdf(rt[n] | mu[2], sigma));
  }
}
