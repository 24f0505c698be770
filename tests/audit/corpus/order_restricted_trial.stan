// Two-arm trial over several centres, assuming that the drug lowers the risk
data {
  int<lower=1> C;
  array[C] int<lower=0> n_placebo;
  array[C] int<lower=0> n_drug;
  array[C] int<lower=0> events_placebo;
  array[C] int<lower=0> events_drug;
}
parameters {
  real<lower=0, upper=1> p_placebo;
  real<lower=0, upper=p_placebo> p_drug;
}
model {
  p_placebo ~ beta(2, 2);
  p_drug ~ beta(2, 2);
  events_placebo ~ binomial(n_placebo, p_placebo);
  events_drug ~ binomial(n_drug, p_drug);
}
