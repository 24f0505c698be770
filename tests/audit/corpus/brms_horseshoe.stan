// Regression with a regularised horseshoe prior, in the style of brms
functions {
  // prior scale of each coefficient, given local and global scales and the slab's variance
  vector scales_horseshoe(vector lambda, real tau, real c2) {
    vector[rows(lambda)] raw = square(tau * lambda);
    return sqrt(c2 * raw ./ (c2 + raw));
  }
}
data {
  int<lower=1> N;  // number of observations
  vector[N] Y;  // response
  int<lower=1> K;  // columns of the design matrix
  matrix[N, K] X;  // population-level design matrix
  int<lower=1> Kc;  // columns left after centring
  int<lower=1> Kscales;  // number of local scales
  real<lower=0> hs_df;
  real<lower=0> hs_df_global;
  real<lower=0> hs_df_slab;
  real<lower=0> hs_scale_global;
  real<lower=0> hs_scale_slab;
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
  vector[Kc] zb;  // unscaled coefficients
  real Intercept;
  real<lower=0> hs_global;
  real<lower=0> hs_slab;
  vector<lower=0>[Kscales] hs_local;
  real<lower=0> sigma;  // residual scale
}
transformed parameters {
  vector[Kc] b;
  vector<lower=0>[Kc] sdb;
  vector<lower=0>[Kscales] scales;
  real lprior = 0;  // prior terms of the log posterior
  scales = scales_horseshoe(hs_local, hs_global, hs_scale_slab^2 * hs_slab);
  sdb = scales[(1):(Kc)];
  b = zb .* sdb;
  lprior += student_t_lpdf(Intercept | 3, 0.4, 2.5);
  lprior += student_t_lpdf(hs_global | hs_df_global, 0, hs_scale_global * sigma)
    - 1 * log(0.5);
  lprior += inv_gamma_lpdf(hs_slab | 0.5 * hs_df_slab, 0.5 * hs_df_slab);
  lprior += student_t_lpdf(sigma | 3, 0, 2.5)
    - 1 * student_t_lccdf(0 | 3, 0, 2.5);
}
model {
  // likelihood, with constants
  if (!prior_only) {
    target += normal_id_glm_lpdf(Y | Xc, Intercept, b, sigma);
  }
  // priors, with constants
  target += lprior;
  target += std_normal_lpdf(zb);
  target += student_t_lpdf(hs_local | hs_df, 0, 1)
    - rows(hs_local) * log(0.5);
}
generated quantities {
  real b_Intercept = Intercept - dot_product(means_X, b);
}
