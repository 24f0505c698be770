data {
  int N, J;
  array[N] int group;
  matrix[N, 2] X;
  vector[N] y;
}
parameters {
  vector[2] b;
  real<lower=0> sigma;
  vector<lower=0>[2] tau;
  cholesky_factor_corr[2] L;
  matrix[2, J] z;
}
model {
  b ~ normal(0, 2);
  sigma ~ exponential(1);
  tau ~ exponential(1);
  L ~ lkj_corr_cholesky(2);
  to_vector(z) ~ std_normal();
  matrix[J, 2] effects = (diag_pre_multiply(tau, L) * z)';
  y ~ normal(X * b + rows_dot_product(effects[group], X), sigma);
}
