"""Some of the HMM queries again, with our kernels and dynamax's compiled without AVX-512."""

import os
from dataclasses import replace


def measure():
    os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="-avx512f")
    os.environ["XLA_FLAGS"] = "--xla_cpu_max_isa=AVX2"
    from benchmarks import hmm  # Both compilers read those settings when they are imported.
    from pgm_suite.core import simd

    assert not simd.HAS_AVX512
    shapes = {"categorical": "batch", "Gaussian": "long"}
    cells = [cell for cell in hmm.workloads(usual=[]) if cell.shape == shapes[cell.kind]]
    for row in hmm.compare(cells):
        yield replace(row, job=f"{row.job}, AVX2")


if __name__ == "__main__":
    for row in measure():
        print(row, flush=True)
