// Gamma-Poisson infection rates in hospital wards, as translated from BUGS
data {
  int<lower=0> N;
  array[N] int<lower=0> cases;
  array[N] real<lower=0> days;
}
parameters {
  real<lower=0> a;
  real<lower=0> b;
  array[N] real<lower=0> rate;
}
model {
  a ~ exponential(0.5);
  b ~ gamma(0.5, 0.5);
  for (i in 1:N) {
    rate[i] ~ gamma(a, b);
    cases[i] ~ poisson(rate[i] * days[i]);
  }
}
