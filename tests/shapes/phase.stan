// The same model as wave.stan, written with an amplitude and a phase.
data { int N; vector[N] t; vector[N] y; }
parameters {
  real<lower=0.02, upper=1> frequency;
  real level;
  real<lower=0> amplitude;
  real<lower=-pi(), upper=pi()> phase;
  real<lower=0> sigma;
}
model {
  level ~ normal(0, 2);
  amplitude ~ rayleigh(2);
  sigma ~ exponential(1);
  y ~ normal(level + amplitude * sin(2 * pi() * frequency * t + phase), sigma);
}
