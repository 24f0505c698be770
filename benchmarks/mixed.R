# The R side of mixed.py. It needs the packages afex, BH, brms, bridgesampling, jsonlite, lme4, nlme and RcppEigen.
#   Rscript mixed.R write FOLDER                 the public tables, and brms's programs with their data
#   Rscript mixed.R bridge FOLDER SEEDS DESIGN   a design's log Bayes factor, by brms and bridgesampling
suppressMessages(library(brms))
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[2])
table_of <- function(name, package) as.data.frame(get(data(list = name, package = package)))

syllogisms <- subset(table_of("ks2013.3", "afex"), believability != "abstract")
syllogisms <- transform(syllogisms, valid = (validity == "valid") - 0.5, believable = (believability == "believable") - 0.5)
words <- subset(table_of("fhch2010", "afex"), task == "lexdec" & correct)
tables <- list(
  syllogisms = syllogisms, words = words, ratings = table_of("InstEval", "lme4"),
  aggression = transform(table_of("VerbAgg", "lme4"), yes = as.integer(r2 == "Y")),
  ticks = table_of("grouseticks", "lme4"), penicillin = table_of("Penicillin", "lme4"),
  maths = table_of("MathAchieve", "nlme"), language = table_of("bdf", "nlme"),
  department = subset(table_of("InstEval", "lme4"), dept == 7), seizures = table_of("epilepsy", "brms")
)
slope <- prior(normal(0, 1), class = b)
crossed <- lapply(c(null = "believable", effect = "believable + valid"), function(fixed) {
  list(as.formula(paste("response ~", fixed, "+ (valid | id) + (valid | content)")), data = syllogisms, prior = slope)
})
counts <- lapply(c(null = "zBase", effect = "zBase + Trt"), function(fixed) {
  list(as.formula(paste("count ~", fixed, "+ (1 | patient) + (1 | visit)")), data = tables$seizures, prior = slope,
       family = negbinomial())
})
pupils <- lapply(c(null = "IQ.verb", effect = "IQ.verb + IQ.perf"), function(fixed) {
  list(as.formula(paste("langPOST ~", fixed, "+ (IQ.verb | schoolNR)")), prior = slope,
       data = transform(tables$language, IQ.verb = IQ.verb - mean(IQ.verb), schoolNR = as.character(schoolNR)))
})
decisions <- lapply(c(null = "1", effect = "frequency"), function(fixed) {
  list(as.formula(paste("rt ~ stimulus +", fixed, "+ (stimulus | id) + (1 | item)")), data = words, prior = slope,
       family = lognormal())
})
answers <- lapply(c(null = "btype", effect = "btype + mode"), function(fixed) {
  list(as.formula(paste("yes ~", fixed, "+ (1 | id) + (1 | item)")), data = subset(tables$aggression, situ == "self"),
       prior = slope, family = bernoulli())
})
lectures <- lapply(c(null = "lectage", effect = "lectage + service"), function(fixed) {
  list(as.formula(paste("y ~", fixed, "+ (1 | s) + (1 | d)")), prior = slope,
       data = droplevels(transform(tables$department, lectage = as.integer(lectage))))
})
designs <- list(crossed = crossed, counts = counts, pupils = pupils, decisions = decisions, answers = answers,
                lectures = lectures)

if (arguments[1] == "write") {
  for (name in names(tables)) write.csv(tables[[name]], paste0(name, ".csv"), row.names = FALSE)
  for (design in names(designs)) for (model in c("null", "effect")) {
    stem <- paste0(design, "_", model)
    writeLines(do.call(stancode, designs[[design]][[model]]), paste0(stem, ".stan"))
    values <- lapply(unclass(do.call(standata, designs[[design]][[model]])), function(value) {
      if (is.null(dim(value)) && length(value) == 1) jsonlite::unbox(c(value)) else unclass(value)
    })
    jsonlite::write_json(values, paste0(stem, ".json"), digits = NA)
  }
} else {
  design <- designs[[arguments[4]]]
  # Both models have the same program, which is compiled before the clock starts.
  compiled <- do.call(brm, c(design$effect, chains = 0, save_pars = list(save_pars(all = TRUE)), silent = 2))
  for (seed in seq_len(as.integer(arguments[3]))) {
    set.seed(seed)
    spent <- system.time(bridges <- lapply(design, function(model) {
      fit <- update(compiled, formula. = model[[1]], newdata = model$data, recompile = FALSE, chains = 4, cores = 2,
                    warmup = 1000, iter = 11000, seed = seed, refresh = 0)
      bridge_sampler(fit, silent = TRUE, maxiter = 10000)$logml
    }))
    cat("RESULT", spent[["elapsed"]], sum(spent[c(1, 2, 4, 5)]), bridges$effect - bridges$null, "\n")
  }
}
