// Varying-intercept regression by county
data {
  int<lower=0> N;
  int<lower=0> J;
  array[N] int<lower=1, upper=J> county;
  vector[N] x;
  vector[N] y;
}
parameters {
  vector[J] a;
  real b;
  real mu_a;
  real<lower=0> tau;
  real<lower=0> sigma;
}
model {
  mu_a ~ normal(0, 10);
  b ~ normal(0, 10);
  sigma ~ normal(0, 2);
  a ~ normal(mu_a, tau);
  y ~ normal(a[county] + b * x, sigma);
}
