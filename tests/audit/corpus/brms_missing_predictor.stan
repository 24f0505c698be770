// Regression on a partly missing predictor, y ~ mi(x) and x | mi() ~ 1, in the style of brms
functions {
}
data {
  int<lower=1> N;  // number of observations
  int<lower=1> N_y;
  vector[N_y] Y_y;  // response
  int<lower=1> Ksp_y;  // number of special terms
  int<lower=1> N_x;
  vector[N_x] Y_x;  // response, infinite where missing
  int<lower=0> Nmi_x;  // number missing
  array[Nmi_x] int<lower=1> Jmi_x;  // their positions
  int prior_only;  // ignore the likelihood?
}
transformed data {
}
parameters {
  real Intercept_y;
  vector[Ksp_y] bsp_y;  // coefficients of special terms
  real<lower=0> sigma_y;
  vector[Nmi_x] Ymi_x;  // imputed values
  real Intercept_x;
  real<lower=0> sigma_x;
}
transformed parameters {
  real lprior = 0;  // prior terms of the log posterior
  lprior += student_t_lpdf(Intercept_y | 3, 0.9, 2.5);
  lprior += normal_lpdf(bsp_y | 0, 2);
  lprior += student_t_lpdf(sigma_y | 3, 0, 2.5)
    - 1 * student_t_lccdf(0 | 3, 0, 2.5);
  lprior += student_t_lpdf(Intercept_x | 3, 0, 2.5);
  lprior += student_t_lpdf(sigma_x | 3, 0, 2.5)
    - 1 * student_t_lccdf(0 | 3, 0, 2.5);
}
model {
  // likelihood, with constants
  if (!prior_only) {
    vector[N_x] Yl_x = Y_x;
    vector[N_y] mu_y = rep_vector(0.0, N_y);
    vector[N_x] mu_x = rep_vector(0.0, N_x);
    Yl_x[Jmi_x] = Ymi_x;
    mu_y += Intercept_y;
    mu_x += Intercept_x;
    for (n in 1:N_y) {
      mu_y[n] += (bsp_y[1]) * Yl_x[n];
    }
    target += normal_lpdf(Y_y | mu_y, sigma_y);
    target += normal_lpdf(Yl_x | mu_x, sigma_x);
  }
  // priors, with constants
  target += lprior;
}
generated quantities {
  real b_y_Intercept = Intercept_y;
  real b_x_Intercept = Intercept_x;
}
