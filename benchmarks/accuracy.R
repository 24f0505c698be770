# The peer's side of accuracy.py. Usage: Rscript accuracy.R PROGRAM DATA COMPILED
# Each line on stdin names a CSV of draws; the answer is one line of JSON on stdout.
suppressMessages({
  library(rstan)
  library(bridgesampling)
})
arguments <- commandArgs(trailingOnly = TRUE)
# rstan cannot use a saved model in the process that compiled it.
if (file.exists(arguments[3])) {
  model <- readRDS(arguments[3])
} else {
  model <- stan_model(arguments[1])
  saveRDS(model, arguments[3])
}
data <- jsonlite::fromJSON(arguments[2])
set.seed(1)

input <- file("stdin", "r")
while (length(path <- readLines(input, 1))) {
  draws <- read.csv(path, check.names = FALSE)
  chains <- split(draws, draws$chain)
  parameters <- setdiff(names(draws), c("chain", "log_density"))

  # A stanfit of the right shape, filled with the draws that stancompare gets.
  fit <- sampling(model, data, algorithm = "Fixed_param", chains = length(chains), iter = nrow(chains[[1]]),
                  warmup = 0, refresh = 0)
  for (i in seq_along(chains)) for (name in parameters) fit@sim$samples[[i]][[name]] <- chains[[i]][[name]]

  # rstan drops the constants of `~` statements. One point tells what they sum to.
  first <- relist(vapply(fit@sim$samples[[1]], `[`, 0, 1), get_inits(fit)[[1]])
  dropped <- draws$log_density[1] - log_prob(fit, unconstrain_pars(fit, first))

  answer <- lapply(c(normal = "normal", warp3 = "warp3"), function(method) {
    time <- system.time(result <- bridge_sampler(fit, method = method, silent = TRUE))
    list(log_evidence = result$logml + dropped, seconds = time[["user.self"]] + time[["sys.self"]])
  })
  cat(jsonlite::toJSON(answer, auto_unbox = TRUE, digits = NA), "\n")
  flush(stdout())
}
