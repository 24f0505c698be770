// A mixture whose components have their own spreads, under either of two priors.
data { int N; vector[N] y; int lognormal_prior; real least; }
parameters { real<lower=0, upper=1> weight; ordered[2] mu; vector<lower=least>[2] sigma; }
model {
  mu ~ normal(0, 10);
  if (lognormal_prior) sigma ~ lognormal(0, 2); else sigma ~ normal(0, 2);
  for (n in 1:N) target += log_mix(weight, normal_lpdf(y[n] | mu[1], sigma[1]), normal_lpdf(y[n] | mu[2], sigma[2]));
}
