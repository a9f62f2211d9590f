"""Counting, scoring and searching: the array side of learning a Bayesian network."""
