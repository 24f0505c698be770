data { int N; int J; array[N] int group; vector[N] y; }
parameters { real mu; vector[J] theta; real<lower=0> tau; real<lower=0> sigma; }
model {
  mu ~ normal(0, 2);
  tau ~ cauchy(0, 1);
  theta ~ normal(mu, tau);
  sigma ~ exponential(1);
  y ~ normal(theta[group], sigma);
}
