// Newton's law of cooling. The solver is not made for stiff equations, so it crawls at the prior's fast rates.
functions {
  vector change(real t, vector temperature, real rate, real room) {
    return -rate * (temperature - room);
  }
}
data { int N; array[N] real minutes; vector[N] degrees; real start; real room; }
parameters { real<lower=0> rate; real<lower=0> sigma; }
model {
  array[N] vector[1] expected = ode_adams(change, [start]', 0, minutes, rate, room);
  rate ~ lognormal(-2, 2);
  sigma ~ exponential(1);
  degrees ~ normal(expected[:, 1], sigma);
}
