// Normal errors, for a line that is sold as 20 Mbit/s.
data {
  int<lower=1> N;
  vector[N] y;
}
parameters {
  real mu;
  real<lower=0> sigma;
}
model {
  mu ~ normal(20, 10);
  sigma ~ lognormal(log(5), 1);
  y ~ normal(mu, sigma);
}
