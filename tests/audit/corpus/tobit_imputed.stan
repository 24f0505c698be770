// Tobit regression, imputing the scores censored at a ceiling
data {
  int<lower=0> N_obs;
  int<lower=0> N_cens;
  real top;
  vector[N_obs] x_obs;
  vector[N_cens] x_cens;
  vector<upper=top>[N_obs] y_obs;
}
parameters {
  real alpha;
  real beta;
  real<lower=0> sigma;
  vector<lower=top>[N_cens] y_cens;
}
model {
  alpha ~ normal(0, 5);
  beta ~ normal(0, 5);
  sigma ~ cauchy(0, 2);
  y_obs ~ normal(alpha + beta * x_obs, sigma);
  y_cens ~ normal(alpha + beta * x_cens, sigma);
}
