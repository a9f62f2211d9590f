"""The `tag` commands."""

from pgm_suite.terminal import new_app

app = new_app("Train and run sequence taggers.")
