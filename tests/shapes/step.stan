data { int N; vector[N] t; array[N] int y; }
parameters { real<lower=0, upper=100> change; real<lower=0> early; real<lower=0> late; }
model {
  early ~ gamma(2, 0.5);
  late ~ gamma(2, 0.5);
  for (n in 1:N) y[n] ~ poisson(t[n] < change ? early : late);
}
