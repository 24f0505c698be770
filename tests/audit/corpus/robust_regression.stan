// Robust regression with Student-t errors
data {
  int<lower=1> N;
  vector[N] x;
  vector[N] y;
}
parameters {
  real a, b;
  real<lower=0> sigma;
  real<lower=2> nu;  // finite variance
}
model {
  a ~ normal(0, 5);
  b ~ normal(0, 5);
  sigma ~ normal(1, 2) T[0, ];
  nu ~ gamma(2, 0.1);
  y ~ student_t(nu, a + b * x, sigma);
}
