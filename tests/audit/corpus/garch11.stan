// GARCH(1, 1) for daily returns
data {
  int<lower=1> T;
  vector[T] ret;
  real<lower=0> vol1;
}
parameters {
  real mu;
  real<lower=0> omega;
  real<lower=0, upper=1> arch;
  real<lower=0, upper=1 - arch> garch;
}
transformed parameters {
  vector<lower=0>[T] vol;
  vol[1] = vol1;
  for (t in 2:T) {
    vol[t] = sqrt(omega + arch * square(ret[t - 1] - mu) + garch * square(vol[t - 1]));
  }
}
model {
  mu ~ normal(0, 1);
  omega ~ normal(0, 1);
  ret ~ normal(mu, vol);
}
