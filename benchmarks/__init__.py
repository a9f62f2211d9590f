"""Timings beside the fastest peers. Each module's `measure()` yields rows of the one table."""
