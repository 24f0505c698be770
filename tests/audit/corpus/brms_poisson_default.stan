// Poisson regression with default priors, in the style of brms
functions {
}
data {
  int<lower=1> N;  // number of observations
  array[N] int Y;  // response
  int<lower=1> K;  // columns of the design matrix
  matrix[N, K] X;  // population-level design matrix
  int<lower=1> Kc;  // columns left after centring
  int prior_only;  // ignore the likelihood?
}
transformed data {
  matrix[N, Kc] Xc;  // X centred, without its intercept
  vector[Kc] means_X;
  for (i in 2:K) {
    means_X[i - 1] = mean(X[, i]);
    Xc[, i - 1] = X[, i] - means_X[i - 1];
  }
}
parameters {
  vector[Kc] b;  // regression coefficients
  real Intercept;  // intercept for the centred predictors
}
transformed parameters {
  real lprior = 0;  // prior terms of the log posterior
  lprior += student_t_lpdf(Intercept | 3, 1.1, 2.5);
}
model {
  // likelihood, with constants
  if (!prior_only) {
    target += poisson_log_glm_lpmf(Y | Xc, Intercept, b);
  }
  // priors, with constants
  target += lprior;
}
generated quantities {
  real b_Intercept = Intercept - dot_product(means_X, b);
}
