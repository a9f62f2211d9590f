"""Choosing the kind of transitions that the settings ask for."""

from pgm_suite.hmm.learning.given import Given
from pgm_suite.hmm.learning.varying import Form, blank_varying
from pgm_suite.hmm.parameters import Batch
from pgm_suite.hmm.settings import Settings
from pgm_suite.inputs.batches import Steps
from pgm_suite.inputs.layout import Layout
from pgm_suite.inputs.vocabulary import Vocabulary
from pgm_suite.transitions.base import Transitions
from pgm_suite.transitions.stationary import Stationary


def blank_transitions(
    settings: Settings, given: Given, states: Vocabulary, batch: Batch, steps: Steps, layout: Layout
) -> Transitions:
    """Of the form to learn, and holding whatever `init` gave."""
    form = Form.of(settings, given)
    table = given.initial_table(len(states), max(settings.order, given.order))
    if form.covariates or form.is_continuous:
        return blank_varying(form, given, table, states, steps, layout)
    return Stationary.like(table) if form.is_stationary else table
