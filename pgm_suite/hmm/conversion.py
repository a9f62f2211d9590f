"""Named HMMs as the tables that go to pgmpy, and back."""

from typing import Any

import numpy as np

from pgm_suite.emissions.categorical import Categorical
from pgm_suite.emissions.columns import parts_of
from pgm_suite.errors import ModelError
from pgm_suite.hmm.named import NamedModel
from pgm_suite.hmm.two_slices import Shape, Tables, write_hmm
from pgm_suite.inputs.vocabulary import Vocabulary

UNSEEN = "<unseen>"
"""The last symbol of a learned vocabulary in pgmpy, which stands for all the others."""


def from_tables(tables: Tables) -> NamedModel:
    emission: Any = {}
    symbols: Any = dict(tables.symbols)
    for name, table in tables.emissions.items():
        emission[name,], seen = table, table[:, :-1].sum(axis=1, keepdims=True)
        if symbols[name][-1] == UNSEEN and seen.all():
            emission[name,] = Categorical(table[:, :-1] / seen, table[:, -1])
            symbols[name] = symbols[name][:-1]
    if len(emission) == 1:
        (emission,), (symbols,) = emission.values(), symbols.values()
    start, *opening, transition = tables.transitions
    return NamedModel.from_tables(start, transition, opening, emission, tables.states, symbols)


def to_pgmpy(model: NamedModel, hidden: Any, observed: Any) -> Any:
    parameters, encoding = model.parameters, model.encoding
    if parameters.transitions.varies_by_step:
        raise ModelError("pgmpy has no place for transitions that depend on covariates or on time")
    if model.durations is not None:
        raise ModelError("pgmpy's dynamic networks have no durations, and this HMM has")
    width = len(encoding.fields)
    hidden = "State" if hidden is None else hidden
    if observed is None:
        observed = encoding.columns or [
            f"Symbol{n}" if width > 1 else "Symbol" for n in range(width)
        ]
    observed = observed if isinstance(observed, list) else [observed]
    if len(observed) != width:
        raise ModelError(f"observed must name {width} variables, not {len(observed)}")
    lags = [f"{hidden}_lag{lag}" for lag in range(1, parameters.order)]
    Vocabulary([hidden, *lags, *observed], "variable")  # Refuses a repeated name.

    emissions, symbols = {}, {}
    for part, (column, *_) in parts_of(parameters.emission):
        if part.terms is not None:
            raise ModelError("an HMM with lags or regressors cannot be written for pgmpy")
        if not isinstance(part, Categorical):
            raise ModelError(f"pgmpy's dynamic networks are discrete, and this HMM is {part.kind}")
        name, is_open = observed[column], part.unseen is not None
        symbols[name] = [*(encoding.fields[column].symbols or ()), *[UNSEEN] * is_open]
        emissions[name] = part.probabilities
        if part.unseen is not None:
            unseen = part.unseen[:, np.newaxis]
            emissions[name] = np.hstack([part.probabilities * (1 - unseen), unseen])
    tables = Tables(list(model.states), parameters.table.tensors, emissions, symbols)
    return write_hmm(Shape(hidden, lags, observed), tables)
