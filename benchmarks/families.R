# Write brms's program and data for one formula, for families.py. Usage: Rscript families.R FOLDER
# Each NAME.spec.json in the folder gives the formula, the family and the priors, and NAME.csv the table.
suppressMessages(library(brms))
for (path in Sys.glob(file.path(commandArgs(trailingOnly = TRUE)[1], "*.spec.json"))) {
  spec <- jsonlite::read_json(path)
  stem <- sub(".spec.json", "", path, fixed = TRUE)
  priors <- Reduce(`+`, Map(function(class, law) set_prior(law, class), names(spec$priors), spec$priors))
  family <- brmsfamily(spec$family, link = spec$link)
  arguments <- list(as.formula(spec$formula), data = read.csv(paste0(stem, ".csv")), family = family, prior = priors)
  writeLines(do.call(stancode, arguments), paste0(stem, ".stan"))
  values <- lapply(unclass(do.call(standata, arguments)), function(value) {
    if (is.null(dim(value)) && length(value) == 1) jsonlite::unbox(c(value)) else unclass(value)
  })
  jsonlite::write_json(values, paste0(stem, ".json"), digits = NA)
}
