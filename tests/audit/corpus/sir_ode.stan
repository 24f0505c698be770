// SIR epidemic with negative binomial counts of the infected
functions {
  vector sir(real t, vector u, real beta, real gamma, real pop) {
    real infections = beta * u[1] * u[2] / pop;
    real recoveries = gamma * u[2];
    return [-infections, infections - recoveries, recoveries]';
  }
}
data {
  int<lower=1> T;
  array[T] real ts;
  vector<lower=0>[3] u0;
  array[T] int<lower=0> ill;
}
transformed data {
  real pop = sum(u0);
}
parameters {
  real<lower=0> beta;
  real<lower=0> gamma;
  real<lower=0> inv_phi;
}
transformed parameters {
  array[T] vector[3] u = ode_rk45(sir, u0, 0, ts, beta, gamma, pop);
}
model {
  beta ~ normal(1.5, 1);
  gamma ~ normal(0.5, 0.5);
  inv_phi ~ exponential(4);
  ill ~ neg_binomial_2(u[:, 2], inv(inv_phi));
}
generated quantities {
  real R0 = beta / gamma;
}
