// Lognormal concentrations with readings below a detection limit integrated out
data {
  int<lower=0> N_obs;
  int<lower=0> N_below;
  real<lower=0> lod;
  vector<lower=lod>[N_obs] conc;
}
parameters {
  real mu;
  real<lower=0> sigma;
}
model {
  mu ~ normal(0, 2);
  sigma ~ normal(0, 1.5);
  conc ~ lognormal(mu, sigma);
  target += N_below * lognormal_lcdf(lod | mu, sigma);
}
