// Two-parameter logistic item response model in long format
data {
  int<lower=1> I;  // items
  int<lower=1> P;  // persons
  int<lower=1> N;
  array[N] int<lower=1, upper=I> item;
  array[N] int<lower=1, upper=P> person;
  array[N] int<lower=0, upper=1> correct;
}
parameters {
  vector[P] ability;
  vector<lower=0>[I] a;
  vector[I] b;
  real mu_b;
  real<lower=0> sigma_b;
}
model {
  ability ~ std_normal();
  a ~ normal(1, 1);
  b ~ normal(mu_b, sigma_b);
  mu_b ~ normal(0, 2);
  sigma_b ~ normal(0, 2);
  correct ~ bernoulli_logit(a[item] .* (ability[person] - b[item]));
}
