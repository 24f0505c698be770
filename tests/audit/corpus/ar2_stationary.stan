// Stationary AR(2), conditional on its first two values
data {
  int<lower=3> T;
  vector[T] y;
}
parameters {
  real c;
  real<lower=-1, upper=1> phi2;
  real<lower=phi2 - 1, upper=1 - phi2> phi1;
  real<lower=0> sigma;
}
model {
  c ~ normal(0, 2);
  sigma ~ lognormal(0, 1);
  for (t in 3:T) {
    y[t] ~ normal(c + phi1 * y[t - 1] + phi2 * y[t - 2], sigma);
  }
}
