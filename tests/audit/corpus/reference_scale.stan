// Normal measurements with the reference prior on their scale
data {
  int<lower=2> N;
  vector[N] y;
}
parameters {
  real mu;
  real<lower=0> sigma;
}
model {
  target += normal_lpdf(mu | 0, 100);
  target += -log(sigma);
  target += normal_lpdf(y | mu, sigma);
}
