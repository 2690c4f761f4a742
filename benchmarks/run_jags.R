# Data cloning of the water quality model 5 in JAGS, tuned: centred effects and covariates.
# Arguments: the data file, the ESS wanted at the most clones, and that at the others.
# The runs are short, and their sampling time is scaled to that ESS. Warm-up is not charged.
suppressPackageStartupMessages(library(rjags))
arguments <- commandArgs(TRUE)
water <- read.csv(arguments[1])
cell <- as.integer(factor(paste(water$power_plant, water$quarter)))
x <- scale(model.matrix(~ relevel(factor(location), "upstream"), water)[, -1], scale = FALSE)
code <- "model {
  for (j in 1:2) { slope[j] ~ dnorm(0, 0.001) }
  for (j in 1:4) { season[j] ~ dnorm(0, 0.001) }
  phi ~ dgamma(1, 0.001)
  precision ~ dgamma(1, 0.001)
  for (i in 1:n) { shift[i] <- inprod(x[i, ], slope) }
  for (k in 1:clones) {
    for (g in 1:cells) { u[g, k] ~ dnorm(season[quarter[g]], precision) }
    for (i in 1:n) {
      a[i, k] <- ilogit(u[cell[i], k] + shift[i]) * phi
      y[i, k] ~ dbeta(a[i, k], phi - a[i, k])
    }
  }
}"
cost <- 0
for (clones in c(1, 5, 10, 20, 30, 40, 50)) {
  data <- list(
    y = matrix(water$water_quality_index, nrow(water), clones), x = x, cell = cell, n = nrow(water),
    clones = clones, cells = max(cell), quarter = c(tapply(water$quarter, cell, min))
  )
  start <- list(
    season = rep(1.4, 4), phi = 40, precision = 11, .RNG.name = "base::Mersenne-Twister",
    .RNG.seed = clones
  )
  model <- jags.model(textConnection(code), data, start, n.adapt = 60, quiet = TRUE)
  names <- c("phi", "precision", "season", "slope")
  time <- system.time(draws <- coda.samples(model, names, 300, progress.bar = "none"))
  wanted <- as.numeric(arguments[if (clones == 50) 2 else 3])
  cost <- cost + (time[[1]] + time[[2]]) * wanted / min(effectiveSize(draws))
}
last <- as.matrix(draws)
estimate <- c(mean(last[, "phi"]), mean(last[, "precision"]^-0.5))
cat(jsonlite::toJSON(list(cost = cost, estimate = estimate), auto_unbox = TRUE, digits = 10), "\n")
