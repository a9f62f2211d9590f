# Rscript hmm_moves_peer.R depmixS4|mhsmm|msm DATA.csv
# Prints the median seconds of a fit from one start, and its log-likelihood.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(arguments[1], character.only = TRUE))
rows <- read.csv(arguments[2])

fit_once <- if (arguments[1] == "depmixS4") function() {
  rows$next_heat <- c(rows$heat[-1], 0)  # depmixS4 takes the previous row's covariates.
  model <- depmix(level ~ 1, rows, nstates = 2, transition = ~next_heat, ntimes = nrow(rows),
                  respstart = c(-0.5, 1.5, 2.5, 1.5), trstart = c(0.8, 0.2, 0, 0, 0.2, 0.8, 0, 0))
  capture.output(fitted <- fit(model, emcontrol = em.control(random.start = FALSE)))
  as.numeric(logLik(fitted))
} else if (arguments[1] == "mhsmm") function() {
  start <- hsmmspec(rep(1 / 3, 3), (1 - diag(3)) / 2, dens.emission = dnorm.hsmm,
                    parms.emission = list(mu = c(-0.5, 2.5, 4.5), sigma = c(2, 2, 2)),
                    sojourn = list(lambda = c(12, 20, 25), shift = c(1, 1, 1), type = "poisson"))
  fitted <- hsmmfit(list(x = rows$level, N = nrow(rows)), start, mstep = mstep.norm, M = 60)
  tail(fitted$loglik, 1)
} else function() {
  # Without fnscale, optim overflows on large data.
  fitted <- suppressWarnings(  # It warns that it has no Hessian.
    msm(state ~ time, subject = id, data = rows, qmatrix = 0.2 * (1 - diag(3)),
        hessian = FALSE, control = list(fnscale = nrow(rows))))
  as.numeric(logLik(fitted))
}

times <- c()
while (length(times) == 0 || (length(times) < 3 && times[1] < 2)) {
  times <- c(times, system.time(score <- fit_once())[["elapsed"]])
}
cat(median(times), format(score, digits = 15), "\n")
