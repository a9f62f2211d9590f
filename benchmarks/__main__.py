"""Run the benchmarks, or those named, and rewrite their figures in docs/."""

import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

from benchmarks import results

MODULES = [
    "hmm",
    "hmm_avx2",
    "second_order",
    "high_orders",
    "small_calls",
    "baum_welch",
    "hmm_moves",
    "hmm_families",
    "hmm_regressions",
    "hmm_durations",
    "crf",
    "crf_many_tags",
    "tagging",
    "vectors",
    "networks",
    "network_learning",
    "decisions",
    "hmm_commands",
    "first_runs",
    "spark",
]


def measure(module):
    rows = []
    for row in import_module(f"benchmarks.{module}").measure():
        print(row, flush=True)
        rows.append(row)
    return rows


if __name__ == "__main__":
    from benchmarks.__main__ import measure as measure_in_worker

    for module in sys.argv[1:] or MODULES:
        # A process each, so that one peer's threads and memory do not disturb the next.
        with ProcessPoolExecutor(1, get_context("spawn")) as worker:
            results.record(module, worker.submit(measure_in_worker, module).result(), MODULES)
