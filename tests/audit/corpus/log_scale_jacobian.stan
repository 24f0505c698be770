// Regression sampled on log sigma, with a prior on sigma and a Jacobian by hand
data {
  int<lower=1> N;
  vector[N] x;
  vector[N] y;
}
parameters {
  vector[2] beta;
  real log_sigma;
}
transformed parameters {
  real sigma = exp(log_sigma);
}
model {
  beta ~ normal(0, 3);
  sigma ~ exponential(1);
  target += log_sigma;  // Jacobian
  y ~ normal(beta[1] + beta[2] * x, sigma);
}
