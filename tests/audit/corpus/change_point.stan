// Poisson counts with one change point, which is summed out
data {
  int<lower=1> T;
  array[T] int<lower=0> count;
}
parameters {
  real<lower=0> before;
  real<lower=0> after;
}
transformed parameters {
  vector[T] lp = rep_vector(-log(T), T);
  for (s in 1:T) {
    for (t in 1:T) {
      lp[s] += poisson_lpmf(count[t] | t < s ? before : after);
    }
  }
}
model {
  before ~ exponential(0.25);
  after ~ exponential(0.25);
  target += log_sum_exp(lp);
}
