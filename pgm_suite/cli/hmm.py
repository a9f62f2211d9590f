"""The `hmm` commands."""

from pgm_suite.terminal import new_app

app = new_app("Learn and use hidden Markov models.")
