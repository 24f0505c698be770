// Hurdle Poisson model for visits to a doctor
data {
  int<lower=0> N;
  array[N] int<lower=0> visits;
}
parameters {
  real<lower=0, upper=1> p_zero;
  real<lower=0> lambda;
}
model {
  lambda ~ normal(3, 5);
  for (n in 1:N) {
    if (visits[n] == 0) {
      1 ~ bernoulli(p_zero);
    } else {
      0 ~ bernoulli(p_zero);
      visits[n] ~ poisson(lambda) T[1, ];
    }
  }
}
