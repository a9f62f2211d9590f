"""Conversion between pgmpy models and arrays."""
