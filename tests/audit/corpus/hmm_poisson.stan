// Two-state Poisson hidden Markov model, by the forward algorithm
data {
  int<lower=1> T;
  array[T] int<lower=0> y;
}
parameters {
  simplex[2] init;
  array[2] simplex[2] trans;
  positive_ordered[2] rate;
}
model {
  array[T] vector[2] fwd;
  rate[1] ~ normal(2, 2);
  rate[2] ~ normal(6, 3);
  for (k in 1:2) {
    fwd[1, k] = log(init[k]) + poisson_lpmf(y[1] | rate[k]);
  }
  for (t in 2:T) {
    for (k in 1:2) {
      vector[2] from;
      for (j in 1:2) {
        from[j] = fwd[t - 1, j] + log(trans[j, k]);
      }
      fwd[t, k] = log_sum_exp(from) + poisson_lpmf(y[t] | rate[k]);
    }
  }
  target += log_sum_exp(fwd[T]);
}
