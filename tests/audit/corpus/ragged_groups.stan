// Groups of unequal size, stored as one ragged vector
data {
  int<lower=1> N;
  int<lower=1> G;
  array[G] int<lower=1> sizes;
  vector[N] y;
}
parameters {
  real mu;
  real<lower=0> tau;
  real<lower=0> scale;
  vector[G] eta;
  vector<lower=0>[G] sigma;
}
model {
  int pos = 1;
  mu ~ normal(0, 5);
  tau ~ normal(0, 2);
  scale ~ exponential(1);
  eta ~ std_normal();
  sigma ~ normal(0, scale);
  for (g in 1:G) {
    segment(y, pos, sizes[g]) ~ normal(mu + tau * eta[g], sigma[g]);
    pos += sizes[g];
  }
}
