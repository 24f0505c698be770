// Non-centred stochastic volatility
data {
  int<lower=1> T;
  vector[T] y;
}
parameters {
  real mu;
  real<lower=-1, upper=1> phi;
  real<lower=0> sigma2;
  vector[T] z;
}
transformed parameters {
  vector[T] h;  // log variance
  h[1] = mu + z[1] * sqrt(sigma2 / (1 - square(phi)));
  for (t in 2:T) {
    h[t] = mu + phi * (h[t - 1] - mu) + sqrt(sigma2) * z[t];
  }
}
model {
  mu ~ normal(0, 3);
  target += beta_lpdf((phi + 1) / 2 | 20, 1.5);
  sigma2 ~ inv_gamma(2.5, 0.25);
  z ~ std_normal();
  y ~ normal(0, exp(h / 2));
}
