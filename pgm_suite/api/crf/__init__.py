"""The parts of `CRF`."""
