# Writes mixed.json beside this file: Rscript validation/peers/mixed.R

suppressPackageStartupMessages(library(glmmTMB))

set.seed(4)
rows <- 240
data <- data.frame(
  a = sample(14, rows, TRUE, prob = (1:14)^1.5), b = sample(3, rows, TRUE),
  c = sample(9, rows, TRUE), x = round(rnorm(rows, 1), 4), w = round(runif(rows), 4)
)
shared <- rnorm(14)
predictor <- with(data, {
  intercepts <- 0.6 * shared[a] + 0.3 * rnorm(42)[3 * (a - 1) + b] + 0.35 * rnorm(9)[c]
  slopes <- (-0.15 * shared + 0.3 * rnorm(14))[a] + 0.2 * rnorm(9)[c]
  -0.4 + intercepts + (0.5 + slopes) * x
})
phi <- exp(3.5 + 0.7 * rnorm(14)[data$a])
data$y <- round(rbeta(rows, phi * plogis(predictor), phi * plogis(-predictor)), 6)
latent <- predictor + rlogis(rows)
data$closed <- ifelse(latent < -2, 0, ifelse(latent > 2.5, 1, data$y))
data$zeros <- data$y * (runif(rows) > plogis(-1 + 1.2 * rnorm(14)[data$a]))
centre <- with(data, plogis(-0.4 + 0.5 * x + 0.6 * shared[a]))
data$uneven <- round(rbeta(rows, phi * centre, phi * (1 - centre)), 6)
factors <- transform(data, a = factor(a), b = factor(b), c = factor(c))

figures <- function(formula, family = beta_family(), ...) {
  control <- glmmTMBControl(optCtrl = list(rel.tol = 1e-13, iter.max = 2000, eval.max = 2000))
  fit <- suppressWarnings(glmmTMB(formula, factors, family, control = control, ...))
  stopifnot(fit$sdr$pdHess, abs(fit$obj$gr(fit$fit$par)) < 1e-3)
  effects <- as.data.frame(ranef(fit))
  effects <- effects[effects$component == "cond" & effects$grpvar == "a", ]
  list(
    log_likelihood = c(logLik(fit)), coefficients = unname(fixef(fit)$cond),
    errors = unname(sqrt(diag(vcov(fit)$cond))),
    sds = I(sort(unname(unlist(lapply(unlist(VarCorr(fit), FALSE), attr, "stddev"))))),
    effects = I(effects$condval), effect_errors = I(effects$condsd)
  )
}

fits <- list(
  intercept = figures(y ~ x + (1 | a)),
  slope = figures(y ~ x + (1 + x | a)),
  independent = figures(y ~ x + (1 + x || a)),
  nested = figures(y ~ x + (1 | a / b)),
  nested_slope = figures(y ~ x + (1 + x | a) + (1 | a:b)),
  crossed = figures(y ~ x + (1 | a) + (1 | c)),
  crossed_nested_slope = figures(y ~ x + (1 | a / b) + (1 + x | c)),
  precision = figures(uneven ~ x + (1 | a), dispformula = ~ w + (1 | a)),
  normal = figures(y ~ x + (1 | a), gaussian()),
  logistic_normal = figures(y ~ x + (1 | a), gaussian("logit")),
  ordered = figures(closed ~ x + (1 | a), ordbeta()),
  inflated = figures(zeros ~ x + (1 | a), ziformula = ~ 1 + (1 | a))
)
simple <- glmmTMB(y ~ x + (1 | a), factors, beta_family())
limits <- confint(simple, parm = c(2, 4), method = "uniroot")[, 1:2]

folder <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
jsonlite::write_json(
  list(
    versions = list(R = as.character(getRversion()), glmmTMB = format(packageVersion("glmmTMB"))),
    notes = c(
      "The data are simulated by this script. sds are in rising order.",
      "effects are those on mu of the grouping a, term by term.",
      "effect_errors include the uncertainty of the parameters.",
      "profile has 95% limits in the intercept model, for the slope and for the sd."
    ),
    data = as.list(data), fits = fits,
    profile = list(slope = unname(limits[1, ]), sd = exp(unname(limits[2, ])))
  ),
  file.path(folder, "mixed.json"), auto_unbox = TRUE, digits = 10
)
