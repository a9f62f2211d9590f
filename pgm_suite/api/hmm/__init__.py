"""The parts of `HMM`."""
