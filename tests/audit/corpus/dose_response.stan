// Binomial dose-response curve with background mortality
data {
  int<lower=1> D;
  vector<lower=0>[D] dose;
  array[D] int<lower=0> exposed;
  array[D] int<lower=0> dead;
}
transformed data {
  vector[D] log_dose = log(dose);
}
parameters {
  real log_ld50;
  real<lower=0> slope;
  real<lower=0, upper=0.2> background;
}
transformed parameters {
  vector<lower=0, upper=1>[D] p = background + (1 - background) * inv_logit(slope * (log_dose - log_ld50));
}
model {
  log_ld50 ~ normal(1, 2);
  slope ~ normal(1, 2);
  background ~ beta(1, 10);
  dead ~ binomial(exposed, p);
}
