// Survey regression, y | weights(w) ~ x, in the style of brms
functions {
}
data {
  int<lower=1> N;  // number of observations
  vector[N] Y;  // response
  vector<lower=0>[N] weights;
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
}
transformed parameters {
  real lprior = 0;  // prior terms of the log posterior
  lprior += normal_lpdf(b | 0, 2);
  lprior += student_t_lpdf(Intercept | 3, 3, 2.5);
  lprior += student_t_lpdf(sigma | 3, 0, 2.5)
    - 1 * student_t_lccdf(0 | 3, 0, 2.5);
}
model {
  // likelihood, with constants
  if (!prior_only) {
    vector[N] mu = rep_vector(0.0, N);
    mu += Intercept + Xc * b;
    for (n in 1:N) {
      target += weights[n] * (normal_lpdf(Y[n] | mu[n], sigma));
    }
  }
  // priors, with constants
  target += lprior;
}
generated quantities {
  real b_Intercept = Intercept - dot_product(means_X, b);
}
