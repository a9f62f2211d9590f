import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    # Jobs are tiny, so the JVM's optimising compiler would cost more than it saves.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
}


def _missing():
    if find_spec("pyspark") is None:
        return "PySpark is not installed"
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(Path(home, "bin", "java") if home else "java"):
        return "Spark needs Java, and there is no java in JAVA_HOME or on PATH"
    return None


@pytest.fixture(scope="package")
def session_on():
    """Gives a session on a master. A process can have only one, so another is stopped first."""
    if reason := _missing():
        (pytest.fail if os.environ.get("PGM_SUITE_REQUIRE_SPARK") else pytest.skip)(reason)
    from pyspark.sql import SparkSession

    def stop_unless(master):
        running = SparkSession.getActiveSession()
        if running and running.sparkContext.master != master:
            running.stop()

    def start(master):
        stop_unless(master)
        return SparkSession.builder.master(master).config(map=_SETTINGS).getOrCreate()

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        yield start
        stop_unless(None)


@pytest.fixture
def spark(session_on):
    """Two cores, and two attempts at each task."""
    return session_on("local[2,2]")


@pytest.fixture
def frame(spark):
    """Makes a frame of rows. One partition is the quickest to test with."""

    def make(rows, schema, partitions=1):
        return spark.createDataFrame(spark.sparkContext.parallelize(rows, partitions), schema)

    return make


@pytest.fixture
def assert_same():
    """Checks that a Spark model has a local one's parameters and history."""
    from numpy.testing import assert_allclose

    def check(model, local):
        ours = model.toLocal()
        assert (ours.states_, ours.symbols_) == (local.states_, local.symbols_)
        pairs = [(ours.start_, local.start_), (ours.transition_, local.transition_)]
        pairs += zip(ours.opening_, local.opening_, strict=True)
        if local.kind_ == "categorical":
            pairs.append((ours.emission_, local.emission_))
            assert (ours.unseen_ is None) == (local.unseen_ is None)
            if local.unseen_ is not None:
                assert_allclose(ours.unseen_, local.unseen_, rtol=1e-8)
        else:
            parts = ours.emission_.parameters.values(), local.emission_.parameters.values()
            pairs += zip(*parts, strict=True)
        for found, expected in pairs:
            assert_allclose(found, expected, rtol=0, atol=1e-8)
        assert_allclose(ours.history_, local.history_, rtol=1e-11)

    return check


@pytest.fixture(scope="session")
def matrix_forms():
    """Gives an array as a dense and as a sparse Matrix, each stored by columns and by rows."""
    from pyspark.ml.linalg import DenseMatrix, SparseMatrix
    from scipy.sparse import csc_array, csr_array

    def forms(table):
        by_columns, by_rows = csc_array(table), csr_array(table)
        return [
            DenseMatrix(*table.shape, table.flatten("F")),
            DenseMatrix(*table.shape, table.flatten("C"), True),
            SparseMatrix(*table.shape, by_columns.indptr, by_columns.indices, by_columns.data),
            SparseMatrix(*table.shape, by_rows.indptr, by_rows.indices, by_rows.data, True),
        ]

    return forms
