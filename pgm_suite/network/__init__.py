"""Inference on discrete factor graphs, in numbers only."""
