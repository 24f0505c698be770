// Random-effects meta-analysis, non-centred by offset and multiplier
data {
  int<lower=1> J;
  vector[J] effect;
  vector<lower=0>[J] se;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector<offset=mu, multiplier=tau>[J] theta;
}
model {
  target += normal_lpdf(mu | 0, 1);
  target += normal_lpdf(tau | 0, 0.5);
  target += normal_lpdf(theta | mu, tau);
  target += normal_lpdf(effect | theta, se);
}
