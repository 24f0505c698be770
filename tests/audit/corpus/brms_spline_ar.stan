// Penalised spline with Student-t AR(1) errors, y ~ s(t) + ar(p = 1), in the style of brms
functions {
}
data {
  int<lower=1> N;  // number of observations
  vector[N] Y;  // response
  int Ks;  // unpenalised spline terms
  matrix[N, Ks] Xs;
  int nb_1;  // number of bases
  array[nb_1] int knots_1;
  matrix[N, knots_1[1]] Zs_1_1;  // penalised basis
  int<lower=0> Kar;  // AR order
  int<lower=0> Kma;  // MA order
  array[N] int<lower=0> J_lag;  // lags passed on by each row
  int prior_only;  // ignore the likelihood?
}
transformed data {
  int max_lag = max(Kar, Kma);
}
parameters {
  real Intercept;
  vector[Ks] bs;
  vector[knots_1[1]] zs_1_1;  // standardised spline coefficients
  vector<lower=0>[nb_1] sds_1;
  vector<lower=-1,upper=1>[Kar] ar;
  real<lower=0> sigma;  // residual scale
  real<lower=1> nu;  // degrees of freedom
}
transformed parameters {
  vector[knots_1[1]] s_1_1;  // spline coefficients
  real lprior = 0;  // prior terms of the log posterior
  s_1_1 = sds_1[1] * zs_1_1;
  lprior += student_t_lpdf(Intercept | 3, 0.3, 2.5);
  lprior += normal_lpdf(bs | 0, 3);
  lprior += student_t_lpdf(sds_1 | 3, 0, 2.5)
    - 1 * student_t_lccdf(0 | 3, 0, 2.5);
  lprior += student_t_lpdf(sigma | 3, 0, 2.5)
    - 1 * student_t_lccdf(0 | 3, 0, 2.5);
  lprior += gamma_lpdf(nu | 2, 0.1)
    - 1 * gamma_lccdf(1 | 2, 0.1);
}
model {
  // likelihood, with constants
  if (!prior_only) {
    matrix[N + 1, max_lag] Err = rep_matrix(0, N + 1, max_lag);
    vector[N] err;
    vector[N] mu = rep_vector(0.0, N);
    mu += Intercept + Xs * bs + Zs_1_1 * s_1_1;
    for (n in 1:N) {
      err[n] = Y[n] - mu[n];
      for (i in 1:J_lag[n]) {
        Err[n + 1, i] = err[n + 1 - i];
      }
      mu[n] += Err[n, 1:Kar] * ar;
    }
    target += student_t_lpdf(Y | nu, mu, sigma);
  }
  // priors, with constants
  target += lprior;
  target += std_normal_lpdf(zs_1_1);
}
generated quantities {
  real b_Intercept = Intercept;
}
