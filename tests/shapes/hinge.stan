data { int N; vector[N] t; vector[N] y; }
parameters { real knot; vector[3] b; real<lower=0> sigma; }
model {
  knot ~ normal(0, 2);
  b ~ normal(0, 2);
  sigma ~ exponential(1);
  y ~ normal(b[1] + b[2] * t + b[3] * fmax(t - knot, 0), sigma);
}
