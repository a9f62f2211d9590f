"""Semi-Markov chains, in which each stay in a state has a length with its own distribution."""
