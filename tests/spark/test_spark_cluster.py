"""Executors in processes of their own."""

import psutil
import pytest

from pgm_suite import HMM
from pgm_suite import spark as ml


def own_executors():
    """Only descendants of this process, which the test's session started."""
    found = []
    for child in psutil.Process().children(recursive=True):
        try:
            if any(word.endswith("CoarseGrainedExecutorBackend") for word in child.cmdline()):
                found.append(child)
        except psutil.NoSuchProcess:
            continue
    return found


@pytest.mark.filterwarnings("ignore::pgm_suite.errors.ConvergenceWarning")
def test_a_fit_survives_the_loss_of_an_executor(session_on, assert_same, monkeypatch):
    from pgm_suite.spark import training

    spark = session_on("local-cluster[2,1,1024]")
    start = HMM.from_params([0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], [[0.9, 0.1], [0.2, 0.8]])
    X = [part.tolist() for part in start.sample([50] * 80, random_state=0).observations]
    reads = spark.sparkContext.accumulator(0)
    source = spark.sparkContext.parallelize(X, 2).map(lambda x: reads.add(1) or (x,))
    data = spark.createDataFrame(source, "features array<int>")
    total, reads_by_round, lost = training.total, [], []

    def total_with_a_loss(*arguments):
        reads_by_round.append(reads.value)
        if len(reads_by_round) == 3:
            executors = own_executors()
            assert len(executors) == 2
            # One that has started Python workers has run tasks, and so holds part of the cache.
            lost.append(next(one for one in executors if one.children()))
            lost[0].kill()
        return total(*arguments)

    monkeypatch.setattr(training, "total", total_with_a_loss)
    model = ml.HiddenMarkovModel(initialModel=start, maxIter=4, tol=0).fit(data)
    assert not lost[0].is_running()
    assert reads_by_round[:3] == [len(X)] * 3, "the source is read once"
    assert reads_by_round[3] > len(X), "what was lost is read again"
    local = HMM(init=start, max_iter=4, tol=0).fit(X)
    assert_same(model, local)
    decoded = model.transform(data).select("prediction").collect()
    assert [row.prediction for row in decoded] == local.predict(X)
