// Gamma regression with a log link and shrinkage on the slopes
data {
  int<lower=1> N;
  int<lower=2> K;
  matrix[N, K] X;  // the first column is 1
  vector<lower=0>[N] cost;
}
parameters {
  vector[K] beta;
  real<lower=0> shape;
}
model {
  for (k in 2:K) {
    beta[k] ~ double_exponential(0, 1);
  }
  shape ~ gamma(2, 0.5);
  cost ~ gamma(shape, shape * exp(-X * beta));
}
