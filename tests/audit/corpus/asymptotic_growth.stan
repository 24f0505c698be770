// Asymptotic growth curve, as translated from BUGS
data {
  int<lower=0> N;
  array[N] real age;
  array[N] real len;
}
parameters {
  real asymptote;
  real<lower=0> drop;
  real<lower=0.5, upper=1> rho;
  real<lower=0, upper=25> sigma2;
}
model {
  array[N] real m;
  for (i in 1:N) {
    m[i] = asymptote - drop * pow(rho, age[i]);
  }
  len ~ normal(m, sqrt(sigma2));
  asymptote ~ normal(0, 100);
  drop ~ normal(1.5, 1);
  sigma2 ~ inv_gamma(0.001, 0.001);
}
