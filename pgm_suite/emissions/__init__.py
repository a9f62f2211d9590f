"""Emission distributions of hidden Markov models."""
