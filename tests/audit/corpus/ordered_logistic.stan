// Ordered logistic regression
data {
  int<lower=2> K;
  int<lower=1> N;
  int<lower=1> D;
  matrix[N, D] x;
  array[N] int<lower=1, upper=K> y;
}
parameters {
  vector[D] beta;
  ordered[K - 1] c;
}
model {
  beta ~ normal(0, 2.5);
  y ~ ordered_logistic(x * beta, c);
}
