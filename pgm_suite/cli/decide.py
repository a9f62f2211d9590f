"""The `decide` commands."""

from pgm_suite.terminal import new_app

app = new_app("Solve decision networks.")
