"""Hidden Markov models as arrays: estimation and use."""
