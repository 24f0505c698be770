// Normal errors. The parameters are in units of the data's own centre and scale, so that neither affects the sampler.
data {
  int<lower=2> N;
  vector[N] y;
  real centre;
  real<lower=0> scale;
  int<lower=0, upper=1> uniform_prior;  // on the ranges below; otherwise the default prior
  vector[2] mu_range;
  vector[2] sigma_range;
}
parameters {
  real<lower=mu_range[1], upper=mu_range[2]> mu_std;
  real<lower=sigma_range[1], upper=sigma_range[2]> sigma_std;
}
transformed parameters {
  real mu = centre + scale * mu_std;
  real sigma = scale * sigma_std;
}
model {
  if (uniform_prior) {
    mu_std ~ uniform(mu_range[1], mu_range[2]);
    sigma_std ~ uniform(sigma_range[1], sigma_range[2]);
  } else {
    mu_std ~ student_t(3, 0, 2.5);
    sigma_std ~ lognormal(0, 2);
  }
  y ~ normal(mu, sigma);
}
generated quantities {
  vector[N] log_lik;
  for (i in 1:N) {
    log_lik[i] = normal_lpdf(y[i] | mu, sigma);
  }
}
