data { int N; vector[N] t; vector[N] y; }
parameters { real<lower=0.02, upper=1> frequency; vector[3] b; real<lower=0> sigma; }
model {
  vector[N] angle = 2 * pi() * frequency * t;
  b ~ normal(0, 2);
  sigma ~ exponential(1);
  y ~ normal(b[1] + b[2] * cos(angle) + b[3] * sin(angle), sigma);
}
