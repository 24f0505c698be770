// Priors so vague that much of their mass lies where a double cannot tell a parameter from its bound.
data {
  int J; array[J] int events; vector[J] years; real background;
  int K; array[K] int trials; array[K] int successes; real shape;
}
parameters { vector<lower=0>[J] rate; vector<lower=0, upper=1>[K] chance; }
model {
  rate ~ gamma(shape, 0.001);
  chance ~ beta(shape, shape);
  events ~ poisson((background + rate) .* years);
  successes ~ binomial(trials, chance);
}
