"""How states follow each other. Each kind gives scores to the chain engine, and learns from it."""

from pgm_suite.transitions.durations import (
    NegativeBinomialDurations,
    PoissonDurations,
    TableDurations,
)

__all__ = ["NegativeBinomialDurations", "PoissonDurations", "TableDurations"]
