"""`--step`: a missing step for each tick of a regular clock that a table has no row for."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pgm_suite.errors import FormatError, InputError
from pgm_suite.files.sequences.observations import Observations
from pgm_suite.inputs.columns import spread
from pgm_suite.inputs.regular import with_gaps_filled
from pgm_suite.inputs.times import step_times


def filled(seen: Observations, step: str) -> Observations:
    import pandas as pd

    if seen.times is None:
        raise InputError("--step needs times: name one column of numbers or dates with --time")
    tick: str | float = step
    with suppress(ValueError):
        tick = int(step) if step.isdecimal() else float(step)
    count, roles = len(seen.times), {**(seen.roles or {}), "step": [step]}
    layout = replace(seen.batch().layout, index=pd.RangeIndex(count))
    marks: Any
    marks, layout = with_gaps_filled(np.zeros(count), layout, tick)
    if layout.steps == count:
        return replace(seen, roles=roles)
    has_row = ~np.isnan(marks)

    def error(at: int, cause: str, column: str | None) -> FormatError:
        cause = cause if has_row[at] else f"in the gap before it, {cause}"
        return seen.error(int(has_row[:at].sum()), cause, column)

    def with_gaps(column: Any) -> Any:
        return None if column is None else spread(column, has_row)

    return replace(
        seen,
        columns={name: with_gaps(column) for name, column in seen.columns.items()},
        covariates={name: with_gaps(column) for name, column in seen.covariates.items()},
        labels=with_gaps(seen.labels),
        offsets=layout.offsets,
        times=step_times(layout),
        error=error,
        roles=roles,
        has_row=has_row,
    )
