"""Choosing the kind of transitions that the settings ask for."""

import numpy as np

from pgm_suite.errors import InputError
from pgm_suite.hmm.learning.given import Given
from pgm_suite.hmm.learning.varying import Form, blank_varying
from pgm_suite.hmm.parameters import Batch
from pgm_suite.hmm.settings import Settings
from pgm_suite.inputs.batches import Steps
from pgm_suite.inputs.layout import Layout
from pgm_suite.inputs.vocabulary import Vocabulary
from pgm_suite.transitions.base import Transitions
from pgm_suite.transitions.durations import KINDS, TableDurations
from pgm_suite.transitions.interpolated import Interpolated
from pgm_suite.transitions.semi_markov import SemiMarkov, jumps_of
from pgm_suite.transitions.stationary import Stationary
from pgm_suite.transitions.table import Table


def blank_transitions(
    settings: Settings,
    given: Given,
    states: Vocabulary,
    batch: Batch,
    steps: Steps,
    layout: Layout,
    is_sample: bool,
) -> Transitions:
    """Of the form to learn, and holding whatever `init` gave."""
    form = Form.of(settings, given)
    if not is_sample and batch.labels is not None and _only_counts(settings, form, given):
        sparse = Interpolated.if_sparse(batch.labels, batch.offsets, len(states), settings.order)
        if sparse is not None:
            return sparse
    table = given.initial_table(len(states), max(settings.order, given.order))
    if settings.durations is not None or given.durations is not None:
        return _semi_markov(settings, form, given, table)
    if settings.max_duration is not None:
        raise InputError("max_duration needs durations, as in HMM(3, durations='poisson')")
    if settings.centered and table.order > 1:
        raise InputError(f"centered=True cannot be combined with a higher order ({table.order})")
    if form.covariates or form.is_continuous:
        return blank_varying(form, given, table, states, steps, layout)
    return Stationary.like(table) if form.is_stationary else table


def _only_counts(settings: Settings, form: Form, given: Given) -> bool:
    """Whether labels alone would decide the transitions, by interpolation."""
    has_durations = settings.durations or settings.max_duration or given.durations
    is_plain = not (has_durations or form.covariates or form.is_continuous or form.is_stationary)
    return is_plain and settings.smoothing == "interpolated" and given.names <= {"emission"}


def _semi_markov(settings: Settings, form: Form, given: Given, table: Table) -> SemiMarkov:
    clashes = {
        f"order={table.order}": table.order > 1,
        "start='stationary'": form.is_stationary,
        "centered=True": settings.centered,
        "transition_on": form.covariates,
        "continuous=True": form.is_continuous,
    }
    if found := [name for name, is_used in clashes.items() if is_used]:
        raise InputError(f"durations cannot be combined with {' or '.join(found)}")
    durations, limit = given.durations, settings.max_duration
    if durations is None:
        # The search for starts takes these means for its own, if the transitions are given.
        staying = np.where(table.stays > 0, table.stays.clip(0.1, 0.99), 0.9)
        means, kind = 1 / (1 - staying), KINDS[str(settings.durations)]
        durations = kind.around(means, means**2, limit or int(4 * means.max()), bool(limit))
    elif settings.durations not in (None, durations.kind):
        raise InputError(f"durations={settings.durations!r}, and init's are {durations.kind}")
    elif limit not in (None, durations.max_duration):
        if isinstance(durations, TableDurations):
            raise InputError(f"max_duration is {limit}, and init has {durations.horizon} lengths")
        durations = durations.replace(max_duration=limit)
    return SemiMarkov(jumps_of(table), durations)
