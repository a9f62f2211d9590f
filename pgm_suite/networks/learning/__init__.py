"""Learning networks from tables of data."""
