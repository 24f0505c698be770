data {
  int N, J, K;
  array[N] int subject, item;
  vector[N] y;
}
parameters {
  real mu;
  real<lower=0> sigma;
  vector<lower=0>[2] tau;
  vector[J] z;
  vector[K] of_item;
}
model {
  mu ~ student_t(3, 0, 2);
  sigma ~ exponential(1);
  tau ~ exponential(1);
  z ~ std_normal();
  of_item ~ normal(0, tau[2]);
  y ~ normal(mu + tau[1] * z[subject] + of_item[item], sigma);
}
