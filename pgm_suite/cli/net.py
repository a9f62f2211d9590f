"""The `net` commands."""

from pgm_suite.terminal import new_app

app = new_app("Query Bayesian networks.")
