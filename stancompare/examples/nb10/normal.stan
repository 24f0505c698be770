// Normal errors. The bounds, which are the 99.99% likelihood intervals, make the priors uniform.
data {
  int<lower=1> N;
  vector[N] y;
}
parameters {
  real<lower=401.9888, upper=407.1912> mu;
  real<lower=5.0010, upper=8.7101> sigma;
}
model {
  y ~ normal(mu, sigma);
}
