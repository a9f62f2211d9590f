"""The parts of `DecisionNetwork` and its solutions."""
