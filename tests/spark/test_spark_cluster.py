"""Executors in processes of their own."""

import psutil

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


def test_a_fit_survives_the_loss_of_an_executor(session_on, assert_same, monkeypatch):
    from pgm_suite.spark import training

    spark = session_on("local-cluster[2,1,1024]")
    context = spark.sparkContext
    start = HMM.from_params([0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], [[0.9, 0.1], [0.2, 0.8]])
    X = [part.tolist() for part in start.sample([50] * 80, random_state=0).observations]
    data = spark.createDataFrame(context.parallelize([(x,) for x in X], 4), "features array<int>")

    total, rounds, lost = training.total, [], []

    def holders():
        """The executors that hold cached blocks."""
        storage = context._jvm.org.apache.spark.SparkEnv.get().blockManager().master()
        return [one for one in storage.getStorageStatus() if one.rddBlocks().size()]

    def total_with_a_loss(*arguments):
        rounds.append(None)
        if len(rounds) == 2:
            executors = own_executors()
            assert len(executors) == 2
            name = holders()[0].blockManagerId().executorId()
            for executor in executors:
                words = executor.cmdline()
                if words[words.index("--executor-id") + 1] == name:
                    executor.kill()
                    lost.append(executor)
        return total(*arguments)

    monkeypatch.setattr(training, "total", total_with_a_loss)
    model = ml.HiddenMarkovModel(initialModel=start, maxIter=3, tol=0).fit(data)
    assert len(lost) == 1
    assert not lost[0].is_running()
    local = HMM(init=start, max_iter=3, tol=0).fit(X)
    assert_same(model, local)
    decoded = model.transform(data.coalesce(1)).select("prediction").collect()
    assert [row.prediction for row in decoded] == local.predict(X)
