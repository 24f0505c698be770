// Student-t errors, for a line that is sold as 20 Mbit/s.
data {
  int<lower=1> N;
  vector[N] y;
}
parameters {
  real mu;
  real<lower=0> sigma;
  real<lower=1> nu;
}
model {
  mu ~ normal(20, 10);
  sigma ~ lognormal(log(5), 1);
  nu ~ gamma(2, 0.1) T[1, ];
  y ~ student_t(nu, mu, sigma);
}
