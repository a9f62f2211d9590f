"""Slow, plain reference implementations. They import nothing from pgm_suite."""
