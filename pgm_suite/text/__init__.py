"""Tokens, features and spans."""
