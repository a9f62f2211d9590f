"""Mixtures of HMMs, in which each whole sequence comes from one of several models."""
