"""The parts of `Network`."""
