// Logistic model with crossed random effects, built by an _lp function
functions {
  vector random_effect_lp(vector z, real scale, real prior_scale) {
    z ~ std_normal();
    scale ~ normal(0, prior_scale);
    return scale * z;
  }
}
data {
  int<lower=1> N;
  int<lower=1> S;
  int<lower=1> W;
  array[N] int<lower=1, upper=S> subject;
  array[N] int<lower=1, upper=W> word;
  array[N] int<lower=0, upper=1> recalled;
}
parameters {
  real alpha;
  vector[S] z_subject;
  vector[W] z_word;
  real<lower=0> sd_subject;
  real<lower=0> sd_word;
}
transformed parameters {
  vector[S] u = random_effect_lp(z_subject, sd_subject, 1);
  vector[W] v = random_effect_lp(z_word, sd_word, 0.5);
}
model {
  alpha ~ normal(0, 1.5);
  recalled ~ bernoulli_logit(alpha + u[subject] + v[word]);
}
