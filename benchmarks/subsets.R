# Write regressionBF's log Bayes factor of each subset against the intercept alone: Rscript subsets.R DATA OUT
suppressMessages(library(BayesFactor))
paths <- commandArgs(trailingOnly = TRUE)
seconds <- system.time(factors <- regressionBF(y ~ ., read.csv(paths[1]), progress = FALSE))[["elapsed"]]
write.csv(extractBF(factors, logbf = TRUE)["bf"], paths[2])
cat(seconds)
