// Mixture of two Gaussians with ordered intercepts, in the style of brms
functions {
}
data {
  int<lower=1> N;  // number of observations
  vector[N] Y;  // response
  vector[2] con_theta;  // prior concentration
  int prior_only;  // ignore the likelihood?
}
transformed data {
}
parameters {
  real<lower=0> sigma1;
  real<lower=0> sigma2;
  simplex[2] theta;  // mixing proportions
  ordered[2] ordered_Intercept;  // identifies the components
}
transformed parameters {
  real Intercept_mu1 = ordered_Intercept[1];
  real Intercept_mu2 = ordered_Intercept[2];
  real<lower=0,upper=1> theta1;
  real<lower=0,upper=1> theta2;
  real lprior = 0;  // prior terms of the log posterior
  theta1 = theta[1];
  theta2 = theta[2];
  lprior += normal_lpdf(Intercept_mu1 | -1, 2);
  lprior += student_t_lpdf(sigma1 | 3, 0, 2.5)
    - 1 * student_t_lccdf(0 | 3, 0, 2.5);
  lprior += normal_lpdf(Intercept_mu2 | 2, 2);
  lprior += student_t_lpdf(sigma2 | 3, 0, 2.5)
    - 1 * student_t_lccdf(0 | 3, 0, 2.5);
  lprior += dirichlet_lpdf(theta | con_theta);
}
model {
  // likelihood, with constants
  if (!prior_only) {
    vector[N] mu1 = rep_vector(0.0, N);
    vector[N] mu2 = rep_vector(0.0, N);
    mu1 += Intercept_mu1;
    mu2 += Intercept_mu2;
    for (n in 1:N) {
      array[2] real ps;
      ps[1] = log(theta1) + normal_lpdf(Y[n] | mu1[n], sigma1);
      ps[2] = log(theta2) + normal_lpdf(Y[n] | mu2[n], sigma2);
      target += log_sum_exp(ps);
    }
  }
  // priors, with constants
  target += lprior;
}
generated quantities {
  real b_mu1_Intercept = Intercept_mu1;
  real b_mu2_Intercept = Intercept_mu2;
}
