data { int N; int S; int I; array[N] int subject; array[N] int item; vector[N] x; array[N] int y; }
parameters { vector[2] mu; array[S] vector[2] a; vector[I] b; vector<lower=0>[2] tau; cholesky_factor_corr[2] L; real<lower=0> sd_b; }
model {
  vector[N] eta;
  mu ~ normal(0, 2); tau ~ exponential(1); sd_b ~ exponential(1); L ~ lkj_corr_cholesky(2);
  a ~ multi_normal_cholesky(mu, diag_pre_multiply(tau, L));
  b ~ normal(0, sd_b);
  for (n in 1:N) eta[n] = a[subject[n], 1] + a[subject[n], 2] * x[n] + b[item[n]];
  y ~ bernoulli_logit(eta);
}
