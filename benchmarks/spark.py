"""Baum-Welch on two executor processes, beside hmmlearn run on each partition of the same Spark.

`python -m benchmarks.spark 1 2` takes other sizes, in millions of steps. It needs Java.
"""

import os
import statistics
import sys
import tempfile
import threading
import time
import warnings
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from benchmarks.timing import Row, timed
from pgm_suite import HMM
from pgm_suite.spark import HiddenMarkovModel, HMMModel, training

STATES, LENGTH, PARTITIONS, ITERATIONS = 27, 200, 2, 4
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.memory": "512m",
    "spark.sql.files.openCostInBytes": "1g",  # A partition for each file.
}


def random_hmm(seed):
    tables = np.random.default_rng(seed).dirichlet(np.ones(STATES), 1 + 2 * STATES)
    return HMM.from_params(tables[0], tables[1 : 1 + STATES], tables[1 + STATES :])


def write_data(folder, steps):
    """Parquet files of one row per sequence, written a little at a time."""
    truth, left = random_hmm(0), steps // LENGTH // PARTITIONS
    schema = pa.schema({"features": pa.list_(pa.int32())})
    for part in range(PARTITIONS):
        with pq.ParquetWriter(f"{folder}/{part}.parquet", schema) as writer:
            for first in range(0, left, 2500):
                count = min(2500, left - first)
                drawn = truth.sample(count * LENGTH, random_state=[part, first]).observations
                offsets = np.arange(count + 1, dtype=np.int32) * LENGTH
                rows = pa.ListArray.from_arrays(offsets, drawn.astype(np.int32))
                writer.write_table(pa.table([rows], schema))


@contextmanager
def peak_memory(*processes):
    """The highest resident size of each process while the block runs."""
    peaks, done = [0] * len(processes), threading.Event()

    def watch():
        while not done.wait(0.05):
            peaks[:] = np.maximum(peaks, [one.memory_info().rss for one in processes]).tolist()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def our_fit(data, start):
    """The model, the median time of a later iteration, and the time up to the end of the first."""
    total, ends = training.total, []

    def clocked(*arguments):
        sums = total(*arguments)
        ends.append(time.perf_counter())
        return sums

    began = time.perf_counter()
    with patch.object(training, "total", clocked):
        model = HiddenMarkovModel(initialModel=start, maxIter=ITERATIONS, tol=0).fit(data)
    return model, statistics.median(np.diff(ends)), ends[0] - began


def peer_iteration(data, start):
    """hmmlearn's E-step on cached arrays and its M-step: the model, the likelihood, the time."""
    from hmmlearn.hmm import CategoricalHMM

    def pack(batches):
        for batch in batches:
            symbols = np.asarray(batch[0].flatten(), np.int8)
            yield pa.record_batch([pa.array([symbols.tobytes()])], ["symbols"])

    def expect(row):
        symbols = np.frombuffer(row[0], np.int8).astype(np.int64)[:, np.newaxis]
        return shared.value._do_estep(symbols, [LENGTH] * (len(symbols) // LENGTH))

    def add(left, right):
        return {key: left[0][key] + right[0][key] for key in left[0]}, left[1] + right[1]

    blocks = data.mapInArrow(pack, "symbols binary").rdd.map(tuple).cache()
    blocks.count()
    peer = CategoricalHMM(STATES, n_features=STATES, implementation="scaling")
    peer.startprob_, peer.transmat_ = start.start_.copy(), start.transition_.copy()
    peer.emissionprob_ = start.emission_.copy()
    began = time.perf_counter()
    shared = blocks.context.broadcast(peer)
    sums, log_likelihood = blocks.map(expect).treeReduce(add)
    peer._do_mstep(sums)
    elapsed = time.perf_counter() - began
    blocks.unpersist()
    return peer, log_likelihood, elapsed


def compare(spark, folder, steps):
    data, start = spark.read.parquet(folder), random_hmm(1)
    assert data.rdd.getNumPartitions() == PARTITIONS
    jvm = psutil.Process(spark.sparkContext._gateway.proc.pid)
    with peak_memory(psutil.Process(), jvm) as peaks:
        model, iteration, first = our_fit(data, start)
    peer, log_likelihood, peer_time = peer_iteration(data, start)

    # The second likelihood checks the first update, on which the two must agree.
    updated = HMM.from_params(peer.startprob_, peer.transmat_, peer.emissionprob_)
    margins = HMMModel.fromLocal(updated, marginCol="margin").transform(data).agg(F.sum("margin"))
    expected = [log_likelihood, margins.first()[0]]
    np.testing.assert_allclose(model.objectiveHistory[:2], expected, rtol=1e-10)

    began = time.perf_counter()
    assert model.transform(data).agg(F.sum(F.size("prediction"))).first()[0] == steps
    note = (
        f"reading, caching and the first iteration {first:.1f} s; "
        f"decoding {time.perf_counter() - began:.1f} s; "
        f"driver's peak memory: Python {peaks[0] / 1e6:.0f} MB, JVM {peaks[1] / 1e6:.0f} MB"
    )
    workload = f"{STATES} states, {steps / 1e6:g} million steps"
    return Row("Spark iteration", workload, "hmmlearn", peer_time, iteration, note=note)


def without_spark(folder):
    """The time of an iteration in this process, on the same two cores."""
    symbols = np.asarray(pq.read_table(folder)["features"].combine_chunks().flatten())
    lengths, start = np.full(len(symbols) // LENGTH, LENGTH), random_hmm(1)
    hmm = HMM(init=start, max_iter=ITERATIONS, tol=0)
    return timed(lambda: hmm.fit(symbols, lengths=lengths), warm=False) / ITERATIONS


def measure(millions=(5, 50)):
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable
    )
    sizes = [20_000, *(round(size * 1e6) for size in millions)]  # The first shows the fixed cost.
    builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=SETTINGS)
    with tempfile.TemporaryDirectory() as root, warnings.catch_warnings(action="ignore"):
        folders = [tempfile.mkdtemp(dir=root) for _ in sizes]
        for folder, steps in zip(folders, sizes, strict=True):
            write_data(folder, steps)
        with builder.getOrCreate() as spark:
            compare(spark, folders[0], sizes[0])  # Starts the workers and warms the JVMs.
            rows = [compare(spark, *pair) for pair in zip(folders, sizes, strict=True)]
        # Last, because holding the data here would show in the driver's memory.
        for row, folder in zip(rows, folders, strict=True):
            row.note += f"; an iteration without Spark {without_spark(folder):.3f} s"
    yield from rows


if __name__ == "__main__":
    for row in measure(list(map(float, sys.argv[1:])) or (5, 50)):
        print(row)
