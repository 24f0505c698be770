// ARMA(1, 1), with the density stated on the innovations
data {
  int<lower=1> T;
  vector[T] y;
}
parameters {
  real mu;
  real<lower=-1, upper=1> phi;
  real<lower=-1, upper=1> theta;
  real<lower=0> sigma;
}
model {
  vector[T] eps;
  eps[1] = y[1] - mu;
  for (t in 2:T) {
    eps[t] = y[t] - (mu + phi * (y[t - 1] - mu) + theta * eps[t - 1]);
  }
  mu ~ normal(0, 5);
  phi ~ normal(0, 0.5);
  theta ~ normal(0, 0.5);
  sigma ~ cauchy(0, 2);
  eps ~ normal(0, sigma);
}
