"""The parts of `DynamicNetwork`."""
