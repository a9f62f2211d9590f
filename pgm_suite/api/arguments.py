"""Checks of plain arguments that several models take."""

from typing import Any

import numpy as np

from pgm_suite.errors import InputError


def whole(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r:.60}")
    return int(value)


def generator(random_state: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(
            f"random_state must be None, a seed or a NumPy generator, not {random_state!r:.60}"
        ) from None
