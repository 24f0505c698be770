// Local level state space model whose level moves less than the noise
data {
  int<lower=2> n;
  vector[n] y;
}
parameters {
  vector[n] level;
  positive_ordered[2] sigma;  // level, observation
}
model {
  sigma ~ student_t(4, 0, 1);
  level[1] ~ normal(5, 5);
  level[2:n] ~ normal(level[1:(n - 1)], sigma[1]);
  y ~ normal(level, sigma[2]);
}
