data { int J; array[J] int trials; array[J] int y; }
parameters { real mu; real<lower=0> tau; vector[J] theta; }
model {
  mu ~ normal(0, 1.5);
  tau ~ exponential(1);
  theta ~ normal(mu, tau);
  y ~ binomial_logit(trials, theta);
}
