// Centred multilevel regression with correlated coefficients
data {
  int<lower=0> N;
  int<lower=1> K;
  int<lower=1> J;
  array[N] int<lower=1, upper=J> school;
  matrix[N, K] x;
  vector[N] y;
}
parameters {
  vector[K] mu;
  vector<lower=0>[K] tau;
  corr_matrix[K] Rho;
  array[J] vector[K] beta;
  real<lower=0> sigma;
}
model {
  vector[N] y_hat;
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 1);
  Rho ~ lkj_corr(2);
  beta ~ multi_normal(mu, quad_form_diag(Rho, tau));
  sigma ~ student_t(4, 0, 1);
  for (n in 1:N) {
    y_hat[n] = x[n] * beta[school[n]];
  }
  y ~ normal(y_hat, sigma);
}
