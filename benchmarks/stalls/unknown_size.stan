// Repeated counts of one population, whose unknown size is summed out up to K.
data {
  int<lower=1> visits;
  array[visits] int<lower=0> y;
  int<lower=max(y)> K;
}
transformed data {
  int least = max(y);
}
parameters {
  real<lower=0> lambda;
  real<lower=0, upper=1> p;
}
model {
  vector[K - least + 1] lp;
  lambda ~ gamma(25, 0.25);
  p ~ beta(4, 4);
  for (N in least:K) {
    lp[N - least + 1] = poisson_lpmf(N | lambda) + binomial_lpmf(y | N, p);
  }
  target += log_sum_exp(lp);
}
