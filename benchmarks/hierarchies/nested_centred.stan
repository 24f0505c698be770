data { int N; int D; int R; array[N] int district; array[D] int region; array[N] int y; }
parameters { real mu; vector[R] a; vector[D] b; vector[N] c; vector<lower=0>[3] tau; }
model {
  mu ~ normal(0, 2);
  tau ~ normal(0, 1);
  a ~ normal(mu, tau[1]);
  b ~ normal(a[region], tau[2]);
  c ~ normal(b[district], tau[3]);
  y ~ poisson_log(c);
}
