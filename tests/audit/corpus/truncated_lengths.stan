// Lengths of fish from a net that keeps only a range of sizes
data {
  int<lower=0> N;
  real L;
  real<lower=L> U;
  array[N] real<lower=L, upper=U> len;
}
parameters {
  real<lower=0, upper=60> mu;
  real<lower=0.5, upper=20> sigma;
}
model {
  mu ~ normal(20, 10);
  for (n in 1:N) {
    len[n] ~ normal(mu, sigma) T[L, U];
  }
}
