"""Choosing the kind of transitions that the settings ask for."""

from pgm_suite.hmm.learning.given import Given
from pgm_suite.hmm.parameters import Batch
from pgm_suite.hmm.settings import Settings
from pgm_suite.transitions.base import Transitions
from pgm_suite.transitions.stationary import Stationary


def blank_transitions(settings: Settings, given: Given, n_states: int, batch: Batch) -> Transitions:
    """Of the form to learn, and holding whatever `init` gave."""
    table = given.initial_table(n_states, max(settings.order, given.order))
    return Stationary.like(table) if settings.start == "stationary" else table
