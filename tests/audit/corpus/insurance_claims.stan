// Poisson regression for insurance claims, with the log likelihood written by hand
data {
  int<lower=1> N;
  vector[N] x;
  vector<lower=0>[N] exposure;
  array[N] int<lower=0> claims;
}
parameters {
  real a;
  real b;
}
model {
  vector[N] eta = log(exposure) + a + b * x;
  a ~ normal(0, 2);
  b ~ normal(0, 1);
  target += dot_product(to_vector(claims), eta) - sum(exp(eta));
}
