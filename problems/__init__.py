"""Worked problems. Each module has `solve(data)`, which gives a worksheet, and a command, `app`."""

_NAMES = [
    "sleep",
    "emotions",
    "robot",
    "typos",
    "topics",
    "prisoners",
    "alarm",
    "power-station",
    "markov-blanket",
    "random-walk",
    "textbook",
    "ner",
    "nlu",
    "dialog-acts",
]
PROBLEMS = {name: f"pgm_suite.problems.{name.replace('-', '_')}" for name in _NAMES}
