# Write brms programs with simulated data, for brms_audit.py. Usage: Rscript brms_programs.R FOLDER
# It needs the R packages brms, jsonlite and splines2, and no compiler.
# Each model gives NAME.stan and NAME.json. labels.json says which were generated to be proper and normalised.
suppressMessages(library(brms))
folder <- commandArgs(trailingOnly = TRUE)[1]
dir.create(folder, showWarnings = FALSE, recursive = TRUE)
set.seed(1)

n <- 40
d <- data.frame(x = rnorm(n), z = rnorm(n), g = factor(rep(1:8, each = 5)), h = factor(rep(1:4, 10)), time = rep(1:5, 8))
d <- within(d, {
  y <- 1 + x + rnorm(n)
  y2 <- z + rnorm(n)
  positive <- rgamma(n, 3, 2)
  upper <- positive + 0.5
  count <- rpois(n, 2)
  trials <- count + sample(1:6, n, TRUE)
  binary <- rbinom(n, 1, 0.5)
  share <- rbeta(n, 2, 3)
  rating <- sample(rep(1:4, 10))
  rating0 <- rating * rbinom(n, 1, 0.8)
  choice <- factor(sample(rep(c("a", "b", "c"), length.out = n)))
  dose <- sample(rep(0:3, 10))
  angle <- runif(n, -3, 3)
  reaction <- 0.3 + rgamma(n, 3, 5)
  error <- runif(n, 0.2, 0.6)
  weight <- runif(n, 0.5, 2)
  right <- rbinom(n, 1, 0.3)
  side <- sample(rep(c(-1, 0, 0, 1, 2), 8))
  g2 <- sample(g)
  positive0 <- positive * rbinom(n, 1, 0.7)
  share0 <- share * rbinom(n, 1, 0.8)
  share01 <- replace(share0, 1:3, 1)
  x_missing <- replace(x, c(3, 17), NA)
  y_missing <- replace(y, c(5, 22), NA)
})
d$counts <- t(rmultinom(n, 10, c(a = 0.2, b = 0.3, c = 0.5)))
d$shares <- prop.table(matrix(rgamma(3 * n, 3), n, dimnames = list(NULL, c("a", "b", "c"))), 1)
ragged <- d[-c(2, 9, 10, 23), ]
ring <- function(size) {
  apart <- abs(outer(1:size, 1:size, "-"))
  matrix(as.numeric(apart == 1 | apart == size - 1), size, dimnames = list(1:size, 1:size))
}
decaying <- function(size) matrix(0.5^abs(outer(1:size, 1:size, "-")), size, dimnames = list(1:size, 1:size))
known <- list(W = ring(8), A = decaying(8), V = decaying(n), S = ring(n) / 2)

# Give a normal prior to every class of parameters that brms would leave flat.
with_proper_priors <- function(chosen, ...) {
  priors <- as.data.frame(validate_prior(chosen, ...))
  classes <- split(priors, priors[c("class", "resp", "dpar", "nlpar")], drop = TRUE)
  for (rows in classes) {
    if (all(rows$prior == "") && (nzchar(rows$resp[1]) || !any(nzchar(priors$resp[priors$class == rows$class[1]])))) {
      chosen <- chosen + set_prior("normal(0, 1)", rows$class[1], resp = rows$resp[1], dpar = rows$dpar[1],
                                   nlpar = rows$nlpar[1])
    }
  }
  chosen
}

labels <- list()
model <- function(name, formula, family = gaussian(), prior = empty_prior(), data = d, proper = TRUE, flat = FALSE, ...) {
  labels[[name]] <<- proper
  tryCatch(suppressMessages(suppressWarnings({
    if (!flat) prior <- with_proper_priors(prior, formula, data = data, family = family, data2 = known)
    arguments <- list(formula, data = data, family = family, prior = prior, data2 = known, ...)
    writeLines(do.call(stancode, arguments), file.path(folder, paste0(name, ".stan")))
    values <- lapply(unclass(do.call(standata, arguments)), function(value) {
      if (is.null(dim(value)) && length(value) == 1) jsonlite::unbox(c(value)) else unclass(value)
    })
    jsonlite::write_json(values, file.path(folder, paste0(name, ".json")), digits = NA, na = "string")
  })), error = function(error) message(name, " was not generated: ", conditionMessage(error)))
}

# Families
families <- list(
  y = c("gaussian", "student", "skew_normal", "exgaussian", "asym_laplace", "gen_extreme_value"),
  positive = c("lognormal", "gamma", "weibull", "exponential", "frechet", "inverse.gaussian"),
  reaction = "shifted_lognormal",
  count = c("poisson", "negbinomial", "geometric", "com_poisson", "discrete_weibull", "zero_inflated_poisson",
            "zero_inflated_negbinomial", "hurdle_poisson", "hurdle_negbinomial"),
  `count | trials(trials)` = c("binomial", "beta_binomial", "zero_inflated_binomial", "zero_inflated_beta_binomial"),
  binary = "bernoulli", share = "beta", share0 = "zero_inflated_beta", share01 = "zero_one_inflated_beta",
  positive0 = c("hurdle_gamma", "hurdle_lognormal"), angle = "von_mises",
  rating = c("cumulative", "sratio", "cratio", "acat"), rating0 = "hurdle_cumulative", choice = "categorical",
  `counts | trials(10)` = c("multinomial", "dirichlet_multinomial"), shares = c("dirichlet", "logistic_normal"),
  `reaction | dec(binary)` = "wiener"
)
for (outcome in names(families)) for (family in families[[outcome]]) {
  model(sub(".", "_", family, fixed = TRUE), as.formula(paste(outcome, "~ x")), brmsfamily(family))
}
model("bernoulli_probit", binary ~ x + (1 | g), bernoulli("probit"))
model("binomial_cloglog", count | trials(trials) ~ x, binomial("cloglog"))
model("cumulative_probit", rating ~ x + (1 | g), cumulative("probit"))
model("cumulative_equidistant", rating ~ x, cumulative(threshold = "equidistant"))
model("cumulative_grouped", rating | thres(gr = h) ~ x, cumulative())
model("acat_specific", rating ~ cs(x), acat())
model("wiener_fixed_delay", bf(reaction | dec(binary) ~ x, ndt = 0.2), wiener())

# Group-level terms
model("varying_intercept", y ~ x + (1 | g))
model("varying_slope", y ~ x + (1 + x | g))
model("uncorrelated_slope", y ~ x + (1 + x || g))
model("crossed", count ~ x + (1 | g) + (1 | h), poisson())
model("student_effects", y ~ x + (1 | gr(g, dist = "student")))
model("known_covariance", y ~ x + (1 | gr(g, cov = A)))
model("multiple_membership", y ~ x + (1 | mm(g, g2)))
model("categorical_varying", choice ~ x + (1 | i | g), categorical())

# Special predictors
model("spline", y ~ s(x, k = 5))
model("tensor_spline", y ~ t2(x, z))
model("gp", y ~ gp(x))
model("gp_approximate", y ~ gp(x, k = 8, c = 1.25))
model("monotonic", y ~ mo(dose) + x)
model("measurement_error", y ~ me(x, error))
model("missing_predictor", bf(y ~ mi(x_missing)) + bf(x_missing | mi() ~ z) + set_rescor(FALSE))
model("offset", count ~ x + offset(log(positive)), poisson())
model("no_centring", y ~ 0 + Intercept + x)
model("qr", bf(y ~ x + z, decomp = "QR"))
model("nonlinear", bf(y ~ a * exp(b * x), a ~ 1 + (1 | g), b ~ 1, nl = TRUE))
model("distributional", bf(y ~ x, sigma ~ z))
model("distributional_zeros", bf(count ~ x, zi ~ z), zero_inflated_poisson())
model("distributional_hurdle", bf(positive0 ~ x, hu ~ z), hurdle_lognormal())

# More about the outcome
model("missing_outcome", y_missing | mi() ~ x)
model("known_error", y | se(error) ~ 1 + (1 | g))
model("rate", count | rate(positive) ~ x, negbinomial())
model("log_outcome", log(positive) ~ x)
model("censored_right", positive | cens(right) ~ x, weibull())
model("censored_interval", positive | cens(side, upper) ~ x, lognormal())
model("censored_count", count | cens(right) ~ x, poisson())
model("truncated", positive | trunc(lb = 0) ~ x)
model("truncated_count", count | trunc(ub = 12) ~ x, poisson())
model("truncated_censored", positive | cens(right) + trunc(lb = 0) ~ x)

# Correlated residuals
model("ar", y ~ x + ar(time, g))
model("ma", y ~ x + ma(time, g))
model("arma", y ~ x + arma(time, g))
model("ar_covariance", y ~ x + ar(time, g, cov = TRUE))
model("ar_latent", count ~ x + ar(time, g, cov = TRUE), poisson())
model("cosy", y ~ x + cosy(time, g), data = ragged)
model("unstr", y ~ x + unstr(time, g))
model("unstr_student", y ~ x + unstr(time, g), student(), data = ragged)
model("fcor", y ~ x + fcor(V))
model("sar", y ~ x + sar(S))
for (type in c("escar", "icar", "bym2")) {
  model(paste0("car_", type), as.formula(sprintf("count ~ x + car(W, gr = g, type = '%s')", type)), poisson())
}

# Several outcomes, and mixtures
model("multivariate", bf(mvbind(y, y2) ~ x) + set_rescor(TRUE))
model("multivariate_student", bf(mvbind(y, y2) ~ x) + set_rescor(TRUE), student())
model("two_families", bf(y ~ x + (1 | i | g)) + bf(count ~ x + (1 | i | g), family = poisson()) + set_rescor(FALSE))
model("mixture", y ~ x, mixture(gaussian, gaussian))
model("mixture_weights", bf(count ~ 1, theta1 ~ x), mixture(poisson, negbinomial))

# Priors, and ways to write the program
model("horseshoe", y ~ x + z + time, prior = prior(horseshoe()))
model("r2d2", y ~ x + z + time, prior = prior(R2D2()))
model("bounded_prior", y ~ x + z, prior = prior(normal(0.5, 1), lb = 0))
model("constant_prior", y ~ x + z, prior = prior(constant(1), coef = x) + prior(normal(0, 1), coef = z))
model("threading", y ~ x + (1 | g), threads = threading(2))
model("threading_hurdle", count ~ x, hurdle_poisson(), threads = threading(2))
model("tilde_constants", y ~ x + (1 | g), normalize = FALSE)

# These have no marginal likelihood as they stand.
model("weighted", y | weights(weight) ~ x, proper = FALSE)
model("weighted_count", count | weights(weight) ~ x, poisson(), proper = FALSE)
model("weighted_ordinal", rating | weights(weight) ~ x, sratio(), proper = FALSE)
model("weighted_censored", positive | weights(weight) + cens(right) ~ x, weibull(), proper = FALSE)
model("flat_slopes", y ~ x, flat = TRUE, proper = FALSE)
model("flat_spline", y ~ s(x, k = 5), flat = TRUE, proper = FALSE)
model("flat_qr", bf(y ~ x + z, decomp = "QR"), flat = TRUE, proper = FALSE)
model("flat_sigma", y ~ x, prior = prior(normal(0, 1)) + set_prior("", "sigma"), flat = TRUE, proper = FALSE)
model("flat_intercept", count ~ 1, poisson(), prior = set_prior("", "Intercept"), flat = TRUE, proper = FALSE)
model("doubled_outcome", y ~ x, proper = FALSE,
      stanvars = stanvar(scode = "target += normal_lpdf(Y | Intercept, sigma);", block = "model"))
model("dropped_constant", y ~ x, custom_family("kernel", dpars = c("mu", "sigma"), links = c("identity", "log"), lb = c(NA, 0)),
      normalize = FALSE, proper = FALSE, stanvars = stanvar(block = "functions",
      scode = "real kernel_lpdf(real y, real mu, real sigma) { return -log(sigma) - 0.5 * square((y - mu) / sigma); }"))
# The Cox program reads a spline basis in place of the times, and its cumulative hazard is bounded.
model("cox", positive | cens(right) ~ x, cox(), proper = FALSE)

jsonlite::write_json(labels, file.path(folder, "labels.json"), auto_unbox = TRUE, pretty = TRUE)
