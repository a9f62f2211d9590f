"""The method that every benchmark shares."""

import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass

from pgm_suite import use_threads


@dataclass
class Row:
    """One comparison, or one time where there is no peer. In seconds and bytes."""

    job: str
    workload: str
    peer: str
    peer_time: float | None
    our_time: float
    our_one_thread_time: float | None = None
    peer_memory: int | None = None
    our_memory: int | None = None
    note: str = ""

    @property
    def ratio(self):
        return self.peer_time / self.our_time

    def __str__(self):
        if self.peer_time is None:
            return f"{self.job:<22} {self.workload:<42} {self.our_time:.2f} s {self.note}"
        single = self.our_one_thread_time
        return (
            f"{self.job:<22} {self.workload:<42} {self.peer:<10} {self.peer_time * 1e3:>10.2f} ms"
            f" ours {self.our_time * 1e3:>9.2f} ms {self.ratio:>6.1f}x"
            + (f" (one thread {self.peer_time / single:.1f}x)" if single else "")
            + f" {self.note}"
        )


def timed(call, seconds=0.25, warm=True, runs=3):
    """The median time of repeated warm calls: at least `runs`, or one if it takes over 2 s."""
    if warm:
        call()
    times = []
    while not times or sum(times) < seconds or (len(times) < runs and times[0] < 2):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def timed_ours(call, seconds=0.25):
    """Our time on all cores, and on one."""
    on_all = timed(call, seconds)
    with use_threads(1):
        return on_all, timed(call, seconds, warm=False)


def timed_process(arguments):
    """A warm process's median time and peak memory, of three runs or of one that takes over 2 s."""
    first = run_process(arguments)
    if first[0] > 2:
        return first
    return statistics.median_low([first, run_process(arguments), run_process(arguments)])


def run_process(arguments):
    """The wall time and peak memory of a whole process."""
    with tempfile.TemporaryDirectory() as folder:
        # A child's own peak would start from this large process's, so a small parent reports it.
        peak_file = os.path.join(folder, "peak")
        command = ["/usr/bin/time", "--format=%M", f"--output={peak_file}", *map(str, arguments)]
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        elapsed = time.perf_counter() - start
        with open(peak_file) as file:
            return elapsed, int(file.read()) * 1024
