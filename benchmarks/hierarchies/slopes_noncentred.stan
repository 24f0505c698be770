data { int N; int S; int I; array[N] int subject; array[N] int item; vector[N] x; array[N] int y; }
parameters { vector[2] mu; matrix[2, S] z; vector[I] b; vector<lower=0>[2] tau; cholesky_factor_corr[2] L; real<lower=0> sd_b; }
model {
  matrix[S, 2] a = (diag_pre_multiply(tau, L) * z)';
  mu ~ normal(0, 2); tau ~ exponential(1); sd_b ~ exponential(1); L ~ lkj_corr_cholesky(2);
  to_vector(z) ~ std_normal();
  b ~ std_normal();
  y ~ bernoulli_logit(mu[1] + a[subject, 1] + (mu[2] + a[subject, 2]) .* x + sd_b * b[item]);
}
