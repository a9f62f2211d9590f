"""Exact inference and Gibbs sampling beside pyAgrum, and the `net` commands beside scripts."""

import gzip
import os
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pyagrum

from benchmarks.timing import Row, run_process, timed, timed_ours, timed_process
from pgm_suite import load
from pgm_suite.errors import ConvergenceWarning
from pgm_suite.graph.junction_tree.compiler import order_for

NETWORKS = ["asia", "child", "alarm", "insurance", "hailfinder", "andes", "water"]
LARGE_NETWORKS = ["barley", "link", "munin1"]
CASES, CASES_IF_LARGER = 1000, 100
COMMAND = [sys.executable, "-m", "pgm_suite", "net"]

PGMPY_QUERY = """
import sys
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader
engine = VariableElimination(BIFReader(sys.argv[1]).get_model())
print(engine.query(["lung"], {"xray": "yes"}, show_progress=False))
"""
PGMPY_SAMPLE = """
import sys
from pgmpy.readwrite import BIFReader
print(BIFReader(sys.argv[1]).get_model().simulate(100, show_progress=False).to_csv(index=False))
"""
PYAGRUM_CASES = """
import csv, sys
import pyagrum
network = pyagrum.loadBN(sys.argv[1])
engine, writer = pyagrum.LazyPropagation(network), csv.writer(sys.stdout)
engine.setNumberOfThreads(1)
for case in csv.DictReader(open(sys.argv[2])):
    engine.updateEvidence(case)
    engine.makeInference()
    hidden = [name for name in network.names() if name not in case]
    writer.writerow([*case.values(), *(p for n in hidden for p in engine.posterior(n).tolist())])
"""
PYAGRUM_SAMPLE = """
import sys
import pyagrum
pyagrum.generateSample(pyagrum.loadBN(sys.argv[1]), int(sys.argv[2]), sys.argv[3], with_labels=True)
"""


def measure(only=""):
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: unpacked(name, Path(folder)) for name in NETWORKS + LARGE_NETWORKS}
        jobs = [(job, name) for job in (many_cases, one_query) for name in NETWORKS]
        jobs += [(gibbs, "child"), (gibbs, "alarm"), (one_query, "munin1")]
        jobs += [(one_target, name) for name in LARGE_NETWORKS]
        jobs += [(small_commands, "asia"), (large_commands, "alarm")]
        for job, name in jobs:
            if only in f"{job.__name__} {name}":
                yield from job(paths[name])


def unpacked(name, folder):
    packed = Path(os.environ["PGM_SUITE_DATA"], "networks", f"{name}.bif.gz")
    path = folder / f"{name}.bif"
    path.write_bytes(gzip.decompress(packed.read_bytes()))
    return path


def both_networks(path):
    """Ours and pyAgrum's, which is copied from ours because its reader refuses child.bif."""
    net, theirs = load(path), pyagrum.BayesNet()
    nodes = net.model.nodes()
    for node in nodes:
        theirs.add(pyagrum.LabelizedVariable(node.name, "", node.states))
    for node in nodes:
        for parent in reversed(node.parents):
            theirs.addArc(parent, node.name)
        theirs.cpt(node.name).fillWith(node.table.ravel().tolist())
    return net, theirs


def lazy_propagation(network, threads):
    engine = pyagrum.LazyPropagation(network)
    engine.setNumberOfThreads(threads)
    return engine


def quickest_engine(peer, network):
    """On one thread or on all, whichever suits the job."""
    engines = [lazy_propagation(network, threads) for threads in {1, os.cpu_count()}]
    return min(engines, key=lambda engine: timed(partial(peer, engine), 0.05))


def many_cases(path):
    """All marginals, with a fifth of the variables observed: the same in each case, or not."""
    net, theirs = both_networks(path)
    rng, names = np.random.default_rng(0), net.variables
    observed = rng.permutation(names)[: max(2, len(names) // 5)].tolist()
    count = CASES if path.stem in NETWORKS[:5] else CASES_IF_LARGER
    full = net.sample(count, random_state=0).astype(str)
    for frame, workload, give in [
        (full[observed], "same evidence variables", "updateEvidence"),
        (full.mask(rng.random(full.shape) > 0.2), "scattered evidence", "setEvidence"),
    ]:
        cases, rows = [case.dropna().to_dict() for _, case in frame.iterrows()], []

        def peer(engine, cases=cases, rows=rows, give=give):
            rows.clear()
            for case in cases:
                getattr(engine, give)(case)
                engine.makeInference()
                rows.append(np.concatenate([engine.posterior(name).toarray() for name in names]))

        engine = quickest_engine(partial(peer, cases=cases[:4]), theirs)
        peer_time = timed(partial(peer, engine), 0.1, warm=False)
        np.testing.assert_allclose(net.predict_proba(frame), rows, atol=1e-9)
        yield Row(
            "All marginals",
            f"{path.stem}, {count:,} cases, {workload}",
            "pyAgrum",
            peer_time,
            *timed_ours(partial(net.predict_proba, frame), 0.1),
        )


def one_target(path):
    """One variable in many cases whose leaves are observed, beside a loop of our own `query`."""
    net, count = load(path), 100 if path.stem == "barley" else 30
    parents = {parent for node in net.model.nodes() for parent in node.parents}
    leaves = [name for name in net.variables if name not in parents]
    target = next(name for name in net.variables if name in parents)
    frame = net.sample(count, random_state=0)[leaves]
    cases = frame.to_dict("records")

    def loop():
        order_for.cache_clear()  # Neither side may keep what it found in an earlier run.
        return [list(net.query(target, case).values()) for case in cases]

    def batch():
        order_for.cache_clear()
        return net.predict_proba(frame, [target])

    (expected, loop_memory), (found, our_memory) = map(with_peak_memory, (loop, batch))
    np.testing.assert_allclose(found, expected, atol=1e-9)
    yield Row(
        "Many cases, large network",
        f"{path.stem}, {count} cases, leaves observed",
        "our query",
        timed(loop, warm=False),
        timed(batch, warm=False),
        note=f"allocates {our_memory / 1e6:,.0f} MB against {loop_memory / 1e6:,.0f}",
    )


def with_peak_memory(call):
    """A warm call's result, and the most memory that it had allocated at once."""
    call()
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def one_query(path):
    """Each query has its own target and evidence, and we keep no order found for an earlier one."""
    net, theirs = both_networks(path)
    rng, number = np.random.default_rng(0), theirs.idFromName
    cases = net.sample(5 if path.stem == "munin1" else 40, random_state=0).to_dict("records")
    for workload, most in [("no evidence", 0), ("up to a third observed", len(net.variables) // 3)]:
        queries = []
        for case in cases:
            count = rng.integers(min(1, most), most + 1)
            target, *observed = rng.permutation(net.variables)[: 1 + count].tolist()
            queries.append((target, {name: case[name] for name in observed}))
        # pyAgrum is quickest when it is given numbers, so its names are looked up beforehand.
        numbered = [
            (number(target), [(number(n), theirs.variable(n).index(s)) for n, s in given.items()])
            for target, given in queries
        ]

        def peer(engine, numbered=numbered):
            answers = []
            for target, findings in numbered:
                engine.eraseAllEvidence()
                engine.eraseAllTargets()
                for finding in findings:
                    engine.addEvidence(*finding)
                engine.addTarget(target)
                answers += engine.posterior(target).tolist()
            return answers

        def ours(queries=queries):
            order_for.cache_clear()
            return [p for target, given in queries for p in net.query(target, given).values()]

        np.testing.assert_allclose(ours(), peer(lazy_propagation(theirs, 1)), atol=1e-9)
        sides = partial(peer, quickest_engine(peer, theirs)), ours
        times = (timed(side, 0.1) / len(queries) for side in sides)
        yield Row("One query", f"{path.stem}, {workload}", "pyAgrum", *times)


def gibbs(path, sweeps=10_000, runs=4):
    """The time for 1,000 effective samples: as many independent ones would be as accurate.

    Both sides make the same number of sweeps, and their errors against the exact marginals say
    what those were worth. Times include set-up, a burn-in of a tenth, and our diagnostics.
    These networks have no hard ties, on which pyAgrum's chain sticks and no time would be enough.
    """
    net, theirs = both_networks(path)
    leaves = [name for name in net.variables if not theirs.children(name)]
    evidence = net.sample(random_state=0).iloc[0][leaves].to_dict()
    hidden = [name for name in net.variables if name not in evidence]

    def peer(seed):
        pyagrum.initRandom(seed)
        sampler = pyagrum.GibbsSampling(theirs)
        sampler.setEvidence(evidence)
        sampler.setNbrDrawnVar(len(hidden))
        sampler.setDrawnAtRandom(False)
        sampler.setBurnIn(sweeps // 10)
        sampler.setEpsilon(1e-300)
        sampler.setMinEpsilonRate(1e-300)
        sampler.setMaxIter(sweeps)
        sampler.setPeriodSize(sweeps)
        sampler.makeInference()
        return np.concatenate([sampler.posterior(name).toarray() for name in hidden])

    def ours(seed):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return flat(net.gibbs(evidence, sweeps, burn_in=sweeps // 40, random_state=seed))

    def flat(marginals):
        return np.array([chance for name in hidden for chance in marginals[name].values()])

    def cost_and_worth(side):
        side(runs + 1)
        start = time.perf_counter()
        errors = np.array([side(seed) for seed in range(1, runs + 1)]) - exact
        worth = np.mean(exact * (1 - exact)) / np.mean(errors**2)
        return (time.perf_counter() - start) / runs * 1000 / worth, worth

    exact = flat(net.marginals(evidence))
    (peer_time, peer_worth), (our_time, our_worth) = map(cost_and_worth, (peer, ours))
    note = f"{sweeps:,} sweeps are worth {our_worth:,.0f} samples, against {peer_worth:,.0f}"
    job = "Gibbs, 1,000 effective samples"
    yield Row(job, f"{path.stem}, leaves observed", "pyAgrum", peer_time, our_time, note=note)


def small_commands(path):
    query = ["query", path, "lung", "-e", "xray=yes"]
    yield command_row("asia, one variable", query, "pgmpy", PGMPY_QUERY, path)
    yield command_row("asia, 100 rows", ["sample", path, "-n", 100], "pgmpy", PGMPY_SAMPLE, path)


def large_commands(path, count=5000, rows=300_000):
    net, cases, output = load(path), path.with_name("cases.csv"), path.with_name("out.csv")
    net.sample(count, random_state=0)[net.variables[::5]].to_csv(cases, index=False)
    query, sample = ["query", path, "--cases", cases], ["sample", path, "-n", rows, "-o", output]
    yield command_row(f"alarm, {count:,} cases", query, "pyAgrum", PYAGRUM_CASES, path, cases)
    yield command_row(
        f"alarm, {rows:,} rows", sample, "pyAgrum", PYAGRUM_SAMPLE, path, rows, output
    )


def command_row(workload, arguments, peer, script, *script_arguments):
    run_process([*COMMAND, *arguments])  # Compiles.
    our_time, our_memory = timed_process([*COMMAND, *arguments])
    peer_time, peer_memory = timed_process(
        [sys.executable, "-W", "ignore", "-c", script, *script_arguments]
    )
    job = f"net {arguments[0]}"
    return Row(job, workload, peer, peer_time, our_time, None, peer_memory, our_memory)


if __name__ == "__main__":
    for row in measure(*sys.argv[1:]):
        print(row, flush=True)
