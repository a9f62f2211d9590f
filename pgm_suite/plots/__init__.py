"""Figures of models and results, drawn with Matplotlib."""
