// Threaded negative binomial regression, y ~ x + (1 | g), in the style of brms
functions {
  // the integers from start to end
  array[] int sequence(int start, int end) {
    array[end - start + 1] int out;
    for (n in 1:num_elements(out)) {
      out[n] = start + n - 1;
    }
    return out;
  }
  // log likelihood of rows start to end
  real partial_log_lik_lpmf(array[] int seq, int start, int end, data array[] int Y, data matrix Xc, vector b,
                            real Intercept, real shape, data array[] int J_1, data vector Z_1_1, vector r_1_1) {
    real ptarget = 0;
    int N = end - start + 1;
    vector[N] mu = rep_vector(0.0, N);
    mu += Intercept;
    for (n in 1:N) {
      int nn = n + start - 1;
      mu[n] += r_1_1[J_1[nn]] * Z_1_1[nn];
    }
    ptarget += neg_binomial_2_log_glm_lpmf(Y[start:end] | Xc[start:end], mu, b, shape);
    return ptarget;
  }
}
data {
  int<lower=1> N;  // number of observations
  array[N] int Y;  // response
  int<lower=1> K;  // columns of the design matrix
  matrix[N, K] X;  // population-level design matrix
  int<lower=1> Kc;  // columns left after centring
  int grainsize;
  // group-level effects of ID 1
  int<lower=1> N_1;  // levels
  int<lower=1> M_1;  // coefficients per level
  array[N] int<lower=1> J_1;  // level of each observation
  vector[N] Z_1_1;
  int prior_only;  // ignore the likelihood?
}
transformed data {
  matrix[N, Kc] Xc;  // X centred, without its intercept
  vector[Kc] means_X;
  array[N] int seq = sequence(1, N);
  for (i in 2:K) {
    means_X[i - 1] = mean(X[, i]);
    Xc[, i - 1] = X[, i] - means_X[i - 1];
  }
}
parameters {
  vector[Kc] b;  // regression coefficients
  real Intercept;  // intercept for the centred predictors
  real<lower=0> shape;
  vector<lower=0>[M_1] sd_1;  // group-level standard deviations
  array[M_1] vector[N_1] z_1;  // standardised group-level effects
}
transformed parameters {
  vector[N_1] r_1_1;  // group-level effects
  real lprior = 0;  // prior terms of the log posterior
  r_1_1 = (sd_1[1] * (z_1[1]));
  lprior += normal_lpdf(b | 0, 1);
  lprior += student_t_lpdf(Intercept | 3, 1.4, 2.5);
  lprior += inv_gamma_lpdf(shape | 0.4, 0.3);
  lprior += student_t_lpdf(sd_1 | 3, 0, 2.5)
    - 1 * student_t_lccdf(0 | 3, 0, 2.5);
}
model {
  // likelihood, with constants
  if (!prior_only) {
    target += reduce_sum(partial_log_lik_lpmf, seq, grainsize, Y, Xc, b, Intercept, shape, J_1, Z_1_1, r_1_1);
  }
  // priors, with constants
  target += lprior;
  target += std_normal_lpdf(z_1[1]);
}
generated quantities {
  real b_Intercept = Intercept - dot_product(means_X, b);
}
