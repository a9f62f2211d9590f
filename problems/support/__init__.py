"""What the problem scripts build on: the worksheet, simulators, and checks against pgmpy."""
