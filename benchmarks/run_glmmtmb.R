# glmmTMB on W4, with standard errors. Argument: a CSV file of stacked replicates.
suppressPackageStartupMessages(library(glmmTMB))
stacked <- transform(read.csv(commandArgs(TRUE)[1]), g = factor(g))
tables <- split(stacked, stacked$replicate)
fit <- function(table) glmmTMB(y ~ x + (1 | g), table, beta_family())
for (i in 1:2) fit(tables[[1]]) # Loading and byte-compiling are not charged to the fits.
time <- system.time(fits <- lapply(tables, fit))
first <- unname(fits[[1]]$fit$par)
cat(jsonlite::toJSON(auto_unbox = TRUE, digits = 10, list(
  compile = 0, cost = (time[[1]] + time[[2]]) / length(fits),
  passed = mean(sapply(fits, function(each) each$fit$convergence == 0 && each$sdr$pdHess)),
  estimate = c(first[1:3], exp(first[4]))
)), "\n")
