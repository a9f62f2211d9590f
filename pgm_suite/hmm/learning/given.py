"""Reading `init`: the parameters that a fit is given to start from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pgm_suite.core import tables
from pgm_suite.core.ragged import Floats
from pgm_suite.emissions.base import Emission
from pgm_suite.errors import InputError, ModelError
from pgm_suite.hmm.labelled import in_order
from pgm_suite.hmm.named import given_emission
from pgm_suite.hmm.observations import Encoding
from pgm_suite.hmm.settings import Settings
from pgm_suite.inputs.vocabulary import Vocabulary
from pgm_suite.transitions.table import Table

_INIT_KEYS = ("start", "opening", "transition", "emission")


@dataclass
class Given:
    """What `init` holds."""

    start: Floats | None = None
    table: Table | None = None
    emission: Emission | None = None
    encoding: Encoding | None = None
    states: Vocabulary | None = None

    @property
    def names(self) -> frozenset[str]:
        parts = {"start": self.start, "transition": self.table, "emission": self.emission}
        return frozenset(name for name, part in parts.items() if part is not None)

    @property
    def n_states(self) -> int | None:
        if self.emission is not None:
            return self.emission.n_states
        if self.table is not None:
            return self.table.n_states
        return None if self.start is None else len(self.start)

    @property
    def order(self) -> int:
        return 1 if self.table is None else self.table.order

    def initial_table(self, n_states: int, order: int) -> Table:
        table = Table.uniform(n_states, order) if self.table is None else self.table.lifted(order)
        start = table.start if self.start is None else self.start
        for count in (table.n_states, len(start)):
            if count != n_states:
                raise ModelError(f"init has tables of {count} and of {n_states} states")
        return table.with_start(start)


def read_init(settings: Settings) -> Given:
    from pgm_suite.hmm.model import PlainHMM

    init = settings.init
    if init is None:
        return Given()
    if isinstance(init, PlainHMM):
        model = init.model
        table = model.parameters.table
        given = Given(table.start, table, model.parameters.emission, model.encoding, model.states)
        if settings.states is not None and list(settings.states) != model.states.names:
            raise InputError("states= differs from the states of init")
    elif isinstance(init, Mapping) and set(init) <= set(_INIT_KEYS):
        init, states = in_order(init, settings.states)
        given = Given(states=states)
        if "start" in init:
            given.start = tables.distributions("start", init["start"], (1,))
        if "transition" in init:
            size = np.atleast_1d(tables.numbers("transition", init["transition"])).shape[-1]
            given.table = Table.given(
                init.get("start", np.full(size, 1 / size)), init["transition"], init.get("opening")
            )
        if "emission" in init:
            given.emission, given.encoding = given_emission(
                init["emission"], states, settings.symbols
            )
    else:
        raise InputError(
            f"init must be a fitted HMM, or a dict with any of {', '.join(_INIT_KEYS)}"
        )
    if given.order != 1 and settings.order not in (1, given.order):
        raise InputError(f"order={settings.order}, and init has order {given.order}")
    kind = given.emission and given.emission.kind
    is_named = isinstance(settings.emission, str) and settings.emission != "auto"
    if is_named and kind not in (None, "columns", settings.emission):
        raise InputError(f"emission={settings.emission!r}, and that of init is {kind}")
    return given
