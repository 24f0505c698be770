// Regression on a predictor measured with known error
data {
  int<lower=0> N;
  vector[N] x_obs;
  vector<lower=0>[N] x_se;
  vector[N] y;
}
parameters {
  vector[N] x;
  real mu_x;
  real<lower=0> sigma_x;
  real alpha;
  real beta;
  real<lower=0> sigma;
}
model {
  [alpha, beta, mu_x] ~ normal(0, 5);
  sigma_x ~ normal(0, 2);
  sigma ~ normal(0, 2);
  x ~ normal(mu_x, sigma_x);
  x_obs ~ normal(x, x_se);
  y ~ normal(alpha + beta * x, sigma);
}
