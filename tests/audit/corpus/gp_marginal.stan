// Gaussian process regression with the latent function integrated out
data {
  int<lower=1> N;
  array[N] real x;
  vector[N] y;
}
transformed data {
  vector[N] zeros = rep_vector(0, N);
}
parameters {
  real<lower=0> len;
  real<lower=0> amp;
  real<lower=0> noise;
}
model {
  matrix[N, N] C = add_diag(gp_exp_quad_cov(x, amp, len), square(noise));
  len ~ inv_gamma(4, 4);
  amp ~ normal(0, 2);
  noise ~ std_normal();
  y ~ multi_normal_cholesky(zeros, cholesky_decompose(C));
}
