data { int N; int S; int I; array[N] int subject; array[N] int item; vector[N] x; vector[N] y; }
parameters { real mu; real beta; vector[S] a; vector[I] b; real<lower=0> sd_a; real<lower=0> sd_b; real<lower=0> sigma; }
model {
  mu ~ normal(0, 2); beta ~ normal(0, 1);
  sd_a ~ exponential(1); sd_b ~ exponential(1); sigma ~ exponential(1);
  a ~ std_normal();
  b ~ std_normal();
  y ~ normal(mu + sd_a * a[subject] + sd_b * b[item] + beta * x, sigma);
}
