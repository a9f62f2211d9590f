"""Checks of plain arguments that several models take."""

from typing import Any

import numpy as np

from pgm_suite.errors import InputError


def whole(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r:.60}")
    return int(value)
