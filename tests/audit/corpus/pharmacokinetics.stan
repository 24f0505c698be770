// One-compartment pharmacokinetic model, with its functions in an included file
functions {
  #include pharmacokinetics.stanfunctions
}
data {
  int<lower=1> N;
  real<lower=0> dose;
  vector<lower=0>[N] t;
  vector<lower=0>[N] conc;
}
parameters {
  real<lower=0> ke;
  real<lower=ke> ka;  // rules out flip-flop kinetics
  real<lower=0> V;
  real<lower=0> sigma;
}
model {
  ke ~ lognormal(log(0.2), 0.5);
  ka ~ lognormal(0, 1);
  V ~ lognormal(log(30), 0.5);
  sigma ~ half_normal(0.5);
  conc ~ lognormal(log(oral_concentration(t, dose, ka, ke, V)), sigma);
}
