"""Chains of a high order, at a cost that goes by the n-grams seen and not by the whole table."""
