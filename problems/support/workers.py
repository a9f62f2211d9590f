"""Solving several problems at once. Compiling and drawing hold the GIL, so it takes processes."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import TypeAlias

from pgm_suite.core.parallel import thread_count
from pgm_suite.core.terminal import set_up_process
from pgm_suite.problems import PROBLEMS
from pgm_suite.problems.report.page import picture
from pgm_suite.problems.support.command import solve_with
from pgm_suite.problems.support.worksheet import Worksheet

# The first two compile different engines, which each process then finds in the other's cache. The
# third is the longest. A third process would only compile the same kernels again.
_FIRST, _MOST_PROCESSES = ["alarm", "robot", "ner"], 2

Solved: TypeAlias = Iterator[tuple[str, Worksheet]]


@contextmanager
def solving(
    names: list[str], data: Path | None, encoding: str | None, with_pictures: bool
) -> Iterator[Solved]:
    """Each problem's worksheet, in order. On leaving, those not yet begun are given up."""
    solve = partial(_solved, data=data, encoding=encoding, with_pictures=with_pictures)
    count = min(thread_count(), len(names), _MOST_PROCESSES)
    if count == 1:
        yield zip(names, map(solve, names), strict=True)
        return
    pool = ProcessPoolExecutor(count, get_context("spawn"), set_up_process)
    try:
        queue = dict.fromkeys([*(name for name in _FIRST if name in names), *names])
        futures = {name: pool.submit(solve, name) for name in queue}
        yield ((name, futures[name].result()) for name in names)
    finally:
        pool.shutdown(cancel_futures=True)


def _solved(name: str, data: Path | None, encoding: str | None, with_pictures: bool) -> Worksheet:
    """With no functions left in it, as those could not be sent to another process."""
    sheet = solve_with(import_module(PROBLEMS[name]).solve, data, encoding)
    return sheet.redrawn(picture if with_pictures else lambda block: None)
