// Site occupancy with imperfect detection (a zero-inflated binomial)
data {
  int<lower=1> S;
  int<lower=1> visits;
  vector[S] forest;
  array[S] int<lower=0, upper=visits> seen;
}
parameters {
  vector[2] beta;
  real<lower=0, upper=1> p;
}
transformed parameters {
  vector[S] psi = inv_logit(beta[1] + beta[2] * forest);
}
model {
  beta ~ normal(0, 1.5);
  for (s in 1:S) {
    if (seen[s] > 0) {
      target += log(psi[s]) + binomial_lpmf(seen[s] | visits, p);
    } else {
      target += log_sum_exp(log(psi[s]) + binomial_lpmf(0 | visits, p), log1m(psi[s]));
    }
  }
}
