data { int J; vector[J] y; vector[J] s; real nu_y; real nu_theta; }
parameters { real mu; real<lower=0> tau; vector[J] theta; }
model {
  mu ~ normal(0, 5);
  tau ~ normal(0, 3);
  theta ~ student_t(nu_theta, mu, tau);
  y ~ student_t(nu_y, theta, s);
}
