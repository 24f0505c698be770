// Linear growth curves of chicks with vague priors, as translated from BUGS
data {
  int<lower=0> N;
  int<lower=0> T;
  array[T] real age;
  array[N, T] real weight;
}
transformed data {
  real age_bar = mean(age);
}
parameters {
  array[N] real a;
  array[N] real b;
  real mu_a;
  real mu_b;
  real<lower=0> tau;
  real<lower=0, upper=100> sigma_a;
  real<lower=0, upper=20> sigma_b;
}
transformed parameters {
  real<lower=0> sigma;
  sigma = 1 / sqrt(tau);
}
model {
  mu_a ~ normal(0, 1000);
  mu_b ~ normal(0, 1000);
  tau ~ gamma(0.001, 0.001);
  a ~ normal(mu_a, sigma_a);
  b ~ normal(mu_b, sigma_b);
  for (i in 1:N)
    for (t in 1:T)
      weight[i, t] ~ normal(a[i] + b[i] * (age[t] - age_bar), sigma);
}
