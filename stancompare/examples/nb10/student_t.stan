// Student-t errors. The bounds, which are the 99.99% likelihood intervals, make the priors uniform.
data {
  int<lower=1> N;
  vector[N] y;
}
parameters {
  real<lower=402.4526, upper=406.1489> mu;
  real<lower=2.3145, upper=5.7517> sigma;
  real<lower=1.1345, upper=12.6533> nu;
}
model {
  y ~ student_t(nu, mu, sigma);
}
