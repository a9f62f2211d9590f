"""Witten-Bell n-gram models, by dictionaries of counts and the sum over every path."""

import math
from collections import Counter, defaultdict
from itertools import product

START = "start"


class WittenBell:
    def __init__(self, sequences, n_states, order):
        self.n_states, self.order, self.after = n_states, order, defaultdict(Counter)
        for sequence in sequences:
            for step, state in enumerate(sequence):
                context = (START, *sequence[:step])[-order:]
                for dropped in range(len(context) + 1):
                    self.after[context[dropped:]][state] += 1

    def chance(self, history, state):
        context, chance = (START, *history)[-self.order :], 1 / self.n_states
        for dropped in reversed(range(len(context) + 1)):
            if seen := self.after.get(context[dropped:]):
                chance = (seen[state] + len(seen) * chance) / (seen.total() + len(seen))
        return chance

    def log_chance(self, path):
        return sum(math.log(self.chance(path[:step], state)) for step, state in enumerate(path))

    def joint(self, chances):
        """{path: P(path, observations)}, where chances[t][state] is that of step t's."""
        return {
            path: math.exp(self.log_chance(path))
            * math.prod(row[state] for row, state in zip(chances, path, strict=True))
            for path in product(range(self.n_states), repeat=len(chances))
        }
