// Poisson counts smoothed by a second-order random walk
data {
  int<lower=3> T;
  array[T] int<lower=0> y;
}
parameters {
  vector[T] trend;
  real<lower=0> s;
}
model {
  s ~ exponential(10);
  for (t in 3:T) {
    trend[t] ~ normal(2 * trend[t - 1] - trend[t - 2], s);
  }
  y ~ poisson_log(trend);
}
