"""Running functions on executors: on the task's own cores, with users' errors brought back whole.

An error that a task raised would be retried, and would reach the user inside a Java stack trace.
So tasks pass it along as a value, and the driver raises it.
"""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
from pyspark import RDD, Broadcast, SparkContext, StorageLevel, TaskContext, cloudpickle
from pyspark.sql import DataFrame

from pgm_suite.core.parallel import use_threads
from pgm_suite.errors import PgmSuiteError
from pgm_suite.spark.blocks import Block

Value = TypeVar("Value")


def own_cores() -> AbstractContextManager[None]:
    task = TaskContext.get()
    assert task is not None
    return use_threads(task.cpus())


@contextmanager
def quietly() -> Iterator[None]:
    """Spark warns about the version of pandas even on paths that do not use it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*pandas", FutureWarning)
        yield


def broadcast(context: SparkContext, value: Value) -> "Broadcast[Value]":
    return cast("Broadcast[Value]", context.broadcast(_WithCode(value)))


class _WithCode:
    """Unpickles as its value. Spark broadcasts by plain pickle, which refuses users' functions."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (cloudpickle.dumps(self.value),)  # type: ignore[no-untyped-call]


def read_blocks(frame: DataFrame, block_of: Callable[[list[pa.Array]], Block]) -> "RDD[Block]":
    """A block from the columns of each of a frame's Arrow batches."""

    def pack(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            with own_cores():
                block = _attempt(block_of, batch.columns)
            if isinstance(block, PgmSuiteError) or len(block.lengths):
                data = pickle.dumps(block)
                bounds = np.array([0, len(data)], np.int32)
                buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data)]
                yield pa.record_batch([pa.Array.from_buffers(pa.binary(), 1, buffers)], ["block"])

    with quietly():
        return frame.mapInArrow(pack, "block binary").rdd.map(lambda row: pickle.loads(row[0]))


@contextmanager
def cached(items: "RDD[Any]") -> Iterator["RDD[Any]"]:
    try:
        yield items.persist(StorageLevel.MEMORY_AND_DISK)
    finally:
        items.unpersist()


@contextmanager
def mapped(items: "RDD[Any]", function: Callable[[Any], Any]) -> Iterator["RDD[Any]"]:
    """`function` of each item. It is broadcast, with all that it holds, until the block ends."""
    shared = broadcast(items.context, function)

    def apply(item: Any) -> Any:
        with own_cores():
            return _attempt(shared.value, item)

    try:
        yield items.map(apply)
    finally:
        shared.destroy()


def total(items: "RDD[Any]", function: Callable[[Any], Any], depth: int) -> Any:
    """The sum of `function` over the items, added in a tree. None if there are no items."""
    with mapped(items, function) as terms:
        result = terms.treeAggregate(None, _added, _added, depth)
    if isinstance(result, PgmSuiteError):
        raise result
    return result


def _added(left: Any, right: Any) -> Any:
    if left is None or right is None:
        return right if left is None else left
    return _attempt(lambda one, other: one + other, left, right)


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    for argument in arguments:
        if isinstance(argument, PgmSuiteError):
            return argument
    try:
        return function(*arguments)
    except PgmSuiteError as error:
        return error
