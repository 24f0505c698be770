data { int N; int K; matrix[N, K] X; vector[N] y; real spike; }
parameters { vector[K] b; real<lower=0, upper=1> share; real<lower=0> sigma; }
model {
  for (k in 1:K) target += log_mix(share, normal_lpdf(b[k] | 0, spike), normal_lpdf(b[k] | 0, 2));
  sigma ~ exponential(1);
  y ~ normal(X * b, sigma);
}
