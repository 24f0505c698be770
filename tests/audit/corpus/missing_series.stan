// AR(1) series with gaps, the missing values being parameters
data {
  int<lower=0> N_obs;
  int<lower=0> N_mis;
  array[N_obs] int<lower=1, upper=N_obs + N_mis> t_obs;
  array[N_mis] int<lower=1, upper=N_obs + N_mis> t_mis;
  vector[N_obs] y_obs;
}
transformed data {
  int N = N_obs + N_mis;
}
parameters {
  vector[N_mis] y_mis;
  real mu;
  real<lower=-1, upper=1> phi;
  real<lower=0, upper=10> sigma;
}
transformed parameters {
  vector[N] y;
  y[t_obs] = y_obs;
  y[t_mis] = y_mis;
}
model {
  mu ~ normal(0, 5);
  y[1] ~ normal(mu, sigma / sqrt(1 - phi^2));
  y[2:N] ~ normal(mu + phi * (y[1:(N - 1)] - mu), sigma);
}
