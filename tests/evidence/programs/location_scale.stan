// A conjugate normal model in any units. `fault` breaks it: 1 rejects every point, and 2 makes it improper.
data {
  int N;
  vector[N] y;
  real centre;
  real unit;
  int fault;
}
transformed data {
  real noise = std_normal_rng();
}
parameters {
  real mu;
  real<lower=0> variance;
}
model {
  if (fault == 1) reject("no such luck");
  if (fault != 2) {
    variance ~ inv_gamma(3, 2 * square(unit));
    mu ~ normal(centre, 2 * sqrt(variance));
    y ~ normal(mu, sqrt(variance));
  }
  target += noise;
}
