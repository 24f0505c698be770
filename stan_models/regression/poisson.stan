// Poisson regression with a log link.
data {
  int<lower=1> N;
  array[N] int<lower=0> y;
  real centre;  // the log of the overall rate
  int<lower=0> K;
  matrix[N, K] Z;  // the predictors, centred and rotated so that Z'Z = N I
  vector[N] offsets;
  int<lower=0> G;  // varying terms, such as (1 | county)
  int<lower=0> J;  // their effects, one for each term and group
  array[J] int<lower=1, upper=G> term_of;
  array[G, N] int<lower=1, upper=J> effect_of;
  array[G] vector[N] loading;  // 1 for an intercept, the standardised x for a slope
  real<lower=0> effect_scale;
  vector[K] means;  // Z = (X - means) * basis, for the design matrix X
  matrix[K, K] basis;
}
parameters {
  real a;
  vector[K] gamma;
  vector<lower=0>[G] tau;
  vector[J] z;
  vector<lower=0>[K > 0 && G > 0] mixing;
}
model {
  a ~ student_t(3, centre, 2.5);
  // This is the Zellner-Siow prior: a multivariate Cauchy distribution. Beside varying terms, the
  // data may leave its tails in the posterior, so there it is written as a mixture of normals.
  if (K > 0 && G == 0) {
    gamma ~ multi_student_t_cholesky(1, rep_vector(0, K),
        diag_matrix(rep_vector(effect_scale, K)));
  } else if (K > 0) {
    mixing ~ inv_gamma(0.5, 0.5);
    gamma ~ normal(0, effect_scale * sqrt(mixing[1]));
  }
  for (g in 1:G) {
    tau[g] ~ cauchy(0, 1) T[0, ];
  }
  z ~ std_normal();

  vector[N] eta = a + offsets + Z * gamma;
  for (g in 1:G) {
    eta += tau[g] * z[effect_of[g]] .* loading[g];
  }
  y ~ poisson_log(eta);
}
generated quantities {
  vector[K] b = basis * gamma;  // the coefficients of the columns of X
  real intercept = a - dot_product(means, b);
}
