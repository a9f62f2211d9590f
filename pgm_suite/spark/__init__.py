"""Sequence models as Spark ML estimators."""
