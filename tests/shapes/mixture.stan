data { int N; vector[N] y; }
parameters { real mu1; real mu2; real<lower=0, upper=1> weight; }
model {
  mu1 ~ normal(-1, 4);
  mu2 ~ normal(1, 4);
  weight ~ beta(2, 3);
  for (n in 1:N) target += log_mix(weight, normal_lpdf(y[n] | mu1, 1), normal_lpdf(y[n] | mu2, 1));
}
