"""Threads, forks, interrupts and start-up."""

import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pgm_suite import HMM, use_threads
from pgm_suite.core import parallel
from pgm_suite.core.parallel import map_ordered, thread_count
from pgm_suite.errors import InputError

MODEL = ([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.2, 0.8]])


def smooth_long_sequence(seed):
    steps = np.random.default_rng(seed).integers(2, size=200_000)
    return HMM.from_params(*MODEL).predict_proba(steps)[::999].tolist()


def test_the_earliest_error_is_raised_whichever_thread_meets_it():
    def work(job):
        if job >= 3:
            time.sleep(0.05 * (job == 3))
            raise KeyError(job)
        return job

    with use_threads(4):
        assert map_ordered(work, range(3)) == [0, 1, 2]
        with pytest.raises(KeyError, match="3"):
            map_ordered(work, range(99))


def test_the_thread_count_can_be_set(monkeypatch):
    monkeypatch.setenv("PGM_SUITE_THREADS", "7")
    with use_threads(3):
        assert thread_count() == 3
    assert thread_count() == 7
    monkeypatch.setenv("PGM_SUITE_THREADS", "all")
    with pytest.raises(InputError, match="PGM_SUITE_THREADS"):
        thread_count()


def test_workers_keep_to_their_share_of_the_cores(monkeypatch):
    monkeypatch.delenv("PGM_SUITE_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = thread_count()
    for share, expected in [("1", 1), ("1,4", 1), ("9999", cores), ("", cores), ("0", cores)]:
        monkeypatch.setenv("OMP_NUM_THREADS", share)
        assert thread_count() == expected
    monkeypatch.setenv("PGM_SUITE_THREADS", "7")
    assert thread_count() == 7


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_threads_and_forked_workers_get_the_same_answers():
    expected = list(map(smooth_long_sequence, range(4)))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(smooth_long_sequence, range(4))) == expected

    def check():
        assert smooth_long_sequence(0) == expected[0]

    worker = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    worker.start()
    worker.join(120)
    assert worker.exitcode == 0


def test_ctrl_c_stops_a_long_fit():
    script = """
import signal, warnings, numpy as np
from pgm_suite import HMM
signal.signal(signal.SIGINT, signal.default_int_handler)
warnings.simplefilter("ignore")
steps = np.random.default_rng(0).integers(5, size=3_000_000)
HMM(4, n_init=1, max_iter=2).fit(steps)
print("compiled", flush=True)
HMM(4, n_init=1, max_iter=10**6, tol=0).fit(steps)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as fit:
        try:
            assert fit.stdout.readline() == "compiled\n"
            time.sleep(1)
            fit.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in fit.communicate(timeout=20)[1]
        finally:
            fit.kill()


def test_help_imports_no_heavy_library(python):
    script = "import sys, pgm_suite.cli.main; print(*sys.modules)"
    assert not {"numpy", "numba", "pandas", "sklearn", "pgmpy"} & set(python("-c", script).split())


@pytest.mark.parametrize("earlier", ["", "smooth()"])
@pytest.mark.parametrize(
    "later", ["threading.Thread(target=outlive).start()", "atexit.register(show)"]
)
def test_a_large_query_is_answered_after_the_main_script_has_ended(python, earlier, later):
    script = f"""
import atexit, threading, numpy as np
from pgm_suite import HMM
def smooth():
    steps = np.random.default_rng(0).integers(2, size=200_000)
    return HMM.from_params(*{MODEL}).predict_proba(steps)[::999].tolist()
def show():
    print(smooth())
def outlive():
    threading.main_thread().join()
    show()
{earlier}
{later}
"""
    assert python("-c", script, PGM_SUITE_THREADS="3") == str(smooth_long_sequence(0))


def test_a_helper_that_starts_despite_an_error_is_waited_for(monkeypatch):
    """A pool that cannot start a thread has queued the task already, and another may take it."""
    taken = threading.Event()

    def work(job):
        if job == 0:
            taken.set()
            time.sleep(0.1)
        return job

    class Exhausted:
        def submit(self, *task):
            threading.Thread(target=task[0], args=task[1:]).start()
            taken.wait()
            raise RuntimeError("can't start new thread")

    monkeypatch.setattr(parallel, "_helper", lambda number: Exhausted())
    with use_threads(4):
        assert map_ordered(work, range(5)) == [0, 1, 2, 3, 4]


def test_one_call_after_another_is_helped_by_the_same_thread():
    """Each thread has scratch memory of its own, which is slow to use for the first time."""

    def threads_at_work(count):
        together = threading.Barrier(count)

        def work(job):
            together.wait(10)
            return threading.get_ident()

        with use_threads(count):
            return set(map_ordered(work, range(count)))

    assert len(threads_at_work(5)) == 5
    assert len(set().union(*(threads_at_work(2) for _ in range(20)))) == 2
