// The Lotka-Volterra equations, with lognormal errors in both yearly counts.
functions {
  vector change(real t, vector size, real birth, real predation, real death, real gain) {
    return [(birth - predation * size[2]) * size[1], (gain * size[1] - death) * size[2]]';
  }
}
data { int N; array[N] real year; vector[N] prey; vector[N] predators; }
parameters {
  real<lower=0> birth; real<lower=0> predation; real<lower=0> death; real<lower=0> gain;
  vector<lower=0>[2] start; vector<lower=0>[2] sigma;
}
model {
  array[N] vector[2] size = ode_rk45(change, start, 0, year, birth, predation, death, gain);
  birth ~ normal(1, 0.5);
  death ~ normal(1, 0.5);
  predation ~ normal(0.05, 0.05);
  gain ~ normal(0.05, 0.05);
  start ~ lognormal(log(10), 1);
  sigma ~ lognormal(-1, 1);
  prey ~ lognormal(log(size[:, 1]), sigma[1]);
  predators ~ lognormal(log(size[:, 2]), sigma[2]);
}
