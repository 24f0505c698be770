// One-way analysis of variance with effects that sum to zero
data {
  int<lower=1> N;
  int<lower=2> K;
  array[N] int<lower=1, upper=K> variety;
  vector[N] yield;
}
parameters {
  real grand_mean;
  sum_to_zero_vector[K] effect;
  real<lower=0> sigma;
}
model {
  grand_mean ~ normal(10, 5);
  effect ~ normal(0, 2);
  sigma ~ exponential(1);
  yield ~ normal(grand_mean + effect[variety], sigma);
}
