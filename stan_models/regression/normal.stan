// Linear regression with normal errors.
// A parameter that ends in _std is in units of the outcome's own centre and scale.
functions {
  real reciprocal_lpdf(real x) {
    return -log(x);
  }
}
data {
  int<lower=1> N;
  vector[N] y;
  real centre;
  real<lower=0> scale;
  int<lower=0, upper=1> jzs;  // whether `a` and `sigma` have Jeffreys's improper prior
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
  real a_std;
  vector[K] gamma_std;
  real<lower=0> sigma_std;
  vector<lower=0>[G] tau_std;
  vector[J] z;
  vector<lower=0>[K > 0 && G > 0] mixing;
}
transformed parameters {
  real a = centre + scale * a_std;
  real sigma = scale * sigma_std;
  vector[G] tau = scale * tau_std;
}
model {
  if (jzs) {
    sigma_std ~ reciprocal();
  } else {
    a_std ~ student_t(3, 0, 2.5);
    sigma_std ~ lognormal(0, 2);
  }
  // This is the Zellner-Siow prior: a multivariate Cauchy distribution. Beside varying terms, the
  // data may leave its tails in the posterior, so there it is written as a mixture of normals.
  if (K > 0 && G == 0) {
    gamma_std ~ multi_student_t_cholesky(1, rep_vector(0, K),
        diag_matrix(rep_vector(effect_scale * sigma_std, K)));
  } else if (K > 0) {
    mixing ~ inv_gamma(0.5, 0.5);
    gamma_std ~ normal(0, effect_scale * sigma_std * sqrt(mixing[1]));
  }
  for (g in 1:G) {
    tau_std[g] ~ cauchy(0, sigma_std) T[0, ];
  }
  z ~ std_normal();

  vector[N] eta = a + offsets + Z * (scale * gamma_std);
  for (g in 1:G) {
    eta += tau[g] * z[effect_of[g]] .* loading[g];
  }
  y ~ normal(eta, sigma);
}
generated quantities {
  vector[K] b = basis * (scale * gamma_std);  // the coefficients of the columns of X
  real intercept = a - dot_product(means, b);
}
