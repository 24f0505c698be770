data { int N; int K; int J; matrix[N, K] X; array[N] int<lower=1, upper=J> group; vector[N] y; real nu; real width; }
parameters { vector[K] b; real<lower=0> tau; real<lower=0> sigma; vector[J] z; }
model {
  b ~ student_t(nu, 0, width);
  tau ~ cauchy(0, 1);
  sigma ~ exponential(1);
  z ~ std_normal();
  y ~ normal(X * b + tau * z[group], sigma);
}
