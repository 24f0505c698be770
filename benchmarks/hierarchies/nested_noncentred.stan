data { int N; int D; int R; array[N] int district; array[D] int region; array[N] int y; }
parameters { real mu; vector[R] a; vector[D] b; vector[N] c; vector<lower=0>[3] tau; }
model {
  vector[D] of_district = mu + tau[1] * a[region] + tau[2] * b;
  mu ~ normal(0, 2);
  tau ~ normal(0, 1);
  a ~ std_normal();
  b ~ std_normal();
  c ~ std_normal();
  y ~ poisson_log(of_district[district] + tau[3] * c);
}
