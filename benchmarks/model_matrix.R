# For model_matrix.py: write each formula's matrix for the fitted rows and then the new ones, if it is finite.
library(splines)
invisible(Sys.setlocale("LC_CTYPE", "C.UTF-8"))
fitted <- read.csv("fitted.csv", check.names = FALSE)
new <- read.csv("new.csv", check.names = FALSE)
formulas <- readLines("formulas.txt")
for (at in seq_along(formulas)) {
  try(silent = TRUE, suppressWarnings({
    frame <- model.frame(as.formula(formulas[at]), fitted, na.action = na.pass)
    model <- terms(frame)
    later <- model.frame(model, new, na.action = na.pass, xlev = .getXlevels(model, frame))
    both <- rbind(model.matrix(model, frame), model.matrix(model, later))
    if (all(is.finite(both))) writeBin(as.double(both), paste0(at, ".bin"))
  }))
}
