// Independent parts, each switched on by its size.
data {
  int K;  // components of a mixture
  int N;
  vector[N] y;
  int directions;
  int signs;  // each has two modes, with weights 0.2 and 0.8
  int funnel;
}
parameters {
  vector[K] mu;
  array[K > 0] simplex[max(K, 1)] weight;
  array[directions] unit_vector[3] direction;
  vector[signs] theta;
  vector[funnel > 0] log_scale;
  vector[funnel] effect;
}
model {
  mu ~ normal(0, 20);
  for (i in 1:N) target += log_sum_exp(log(weight[1]) - square(y[i] - mu) / 2);
  for (d in direction) target += 2 * d[1];
  for (t in theta) target += log_mix(0.2, normal_lpdf(t | -40, 0.5), normal_lpdf(t | 1, 2));
  log_scale ~ normal(0, 3);
  if (funnel > 0) effect ~ normal(0, exp(log_scale[1]));
  target += -1.5;
}
