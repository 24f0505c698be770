// Interrupted series with a different mean after a known date
data {
  int<lower=2> T;
  int<lower=1, upper=T> switch_at;
  vector[T] y;
}
parameters {
  real mu;
  real shift;
  real<lower=0> sigma;
}
model {
  mu ~ normal(0, 10);
  shift ~ normal(0, 3);
  sigma ~ exponential(0.5);
  y[1:switch_at] ~ normal(mu, sigma);
  y[switch_at:T] ~ normal(mu + shift, sigma);
}
