"""Conditional random fields as arrays: scoring and learning."""
