// Hurdle lognormal regression, y ~ x, hu ~ 1, in the style of brms
functions {
  /* log density of one response; hu is the log odds of a zero */
  real hurdle_lognormal_logit_lpdf(real y, real mu, real sigma, real hu) {
    if (y == 0) {
      return bernoulli_logit_lpmf(1 | hu);
    } else {
      return bernoulli_logit_lpmf(0 | hu) + lognormal_lpdf(y | mu, sigma);
    }
  }
}
data {
  int<lower=1> N;  // number of observations
  vector[N] Y;  // response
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
  real<lower=0> sigma;  // residual scale
  real Intercept_hu;
}
transformed parameters {
  real lprior = 0;  // prior terms of the log posterior
  lprior += normal_lpdf(b | 0, 2);
  lprior += student_t_lpdf(Intercept | 3, 0.5, 2.5);
  lprior += student_t_lpdf(sigma | 3, 0, 2.5)
    - 1 * student_t_lccdf(0 | 3, 0, 2.5);
  lprior += logistic_lpdf(Intercept_hu | 0, 1);
}
model {
  // likelihood, with constants
  if (!prior_only) {
    vector[N] mu = rep_vector(0.0, N);
    vector[N] hu = rep_vector(0.0, N);
    mu += Intercept + Xc * b;
    hu += Intercept_hu;
    for (n in 1:N) {
      target += hurdle_lognormal_logit_lpdf(Y[n] | mu[n], sigma, hu[n]);
    }
  }
  // priors, with constants
  target += lprior;
}
generated quantities {
  real b_Intercept = Intercept - dot_product(means_X, b);
  real b_hu_Intercept = Intercept_hu;
}
