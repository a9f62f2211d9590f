"""Decision networks beside pyAgrum, and dynamic networks beside hmmlearn and pyAgrum."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pyagrum
from hmmlearn.hmm import CategoricalHMM
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DynamicBayesianNetwork

from benchmarks.timing import Row, timed, timed_ours, timed_process
from pgm_suite import DecisionNetwork, DynamicNetwork, load
from pgm_suite.networks.decision.plan import plan_for

PEER_SCRIPT = """
import sys, pyagrum
diagram = pyagrum.loadID(sys.argv[2])
decisions = [n for n in diagram.topologicalOrder() if diagram.isDecisionNode(n)]

def solved():
    engine = pyagrum.ShaferShenoyLIMIDInference(diagram)
    engine.makeInference()
    return engine

engine = solved()
best = engine.MEU()["mean"]
if sys.argv[1] == "solve":
    print(best, *(engine.optimalDecision(decision).tolist() for decision in decisions))
elif sys.argv[1] == "information":
    for node in sorted(diagram.nodes() - diagram.descendants(decisions[0])):
        if diagram.isChanceNode(node):
            added = [decision for decision in decisions if not diagram.existsArc(node, decision)]
            for decision in added:
                diagram.addArc(node, decision)
            print(solved().MEU()["mean"] - best, node)
            for decision in added:
                diagram.eraseArc(node, decision)
else:
    table = diagram.cpt(sys.argv[3])
    rest = table[:][1:] / table[:][1:].sum()
    for step in range(41):
        table[:] = [step / 40, *(rest * (1 - step / 40))]
        print(solved().MEU()["mean"], step / 40)
"""


def add_node(diagram, rng, role, name, size, parents=()):
    getattr(diagram, f"add{role}Node")(pyagrum.LabelizedVariable(name, "", size))
    for parent in parents:
        diagram.addArc(parent, name)
    if role == "Chance":
        rows = rng.dirichlet(np.ones(size), diagram.cpt(name).domainSize() // size)
        diagram.cpt(name).fillWith(rows.ravel().tolist())
    elif role == "Utility":
        values = rng.integers(100, size=diagram.utility(name).domainSize())
        diagram.utility(name).fillWith(values.astype(float).tolist())


def process(rounds, size):
    """A state that each decision sees and steers."""
    diagram = pyagrum.InfluenceDiagram()
    add = partial(add_node, diagram, np.random.default_rng(0))
    add("Chance", "X0", size)
    for n in range(rounds):
        add("Decision", f"D{n}", 3, [f"X{n}"])
        add("Chance", f"X{n + 1}", size, [f"X{n}", f"D{n}"])
        add("Utility", f"U{n}", 1, [f"X{n + 1}", f"D{n}"])
    return diagram


def diagnosis(count, size):
    """A network of hidden causes, three findings and one treatment."""
    diagram, rng = pyagrum.InfluenceDiagram(), np.random.default_rng(0)
    add = partial(add_node, diagram, rng)
    for n in range(count):
        add(
            "Chance", f"X{n}", size, [f"X{n - 1 - back}" for back in rng.permutation(min(n, 6))[:3]]
        )
    add("Decision", "D", 4, [f"X{n}" for n in range(count - 3, count)])
    for n in range(0, count - 3, 5):
        add("Utility", f"U{n}", 1, [f"X{n}", "D"])
    return diagram


def diagram_files(folder):
    """Each file, with a variable that has no parents."""
    if "PGM_SUITE_DATA" in os.environ:
        real = Path(os.environ["PGM_SUITE_DATA"]) / "decisions"
        yield "oil wildcatter", real / "OilWildcatter.xml", "OilContents"
    made = {
        "20 decisions, 10 states": process(20, 10),
        "30 nodes of 3 states": diagnosis(30, 3),
        "40 nodes of 5 states": diagnosis(40, 5),
    }
    for number, (name, diagram) in enumerate(made.items()):
        diagram.saveBIFXML(str(path := folder / f"{number}.xml"))
        yield name, path, "X0"


def solving(name, path, root):
    peer, network = pyagrum.loadID(str(path)), load(path)

    def peer_solves(engine=None, state=None):
        engine = engine or pyagrum.ShaferShenoyLIMIDInference(peer)
        if state is not None:
            engine.setEvidence({root: state})
        engine.makeInference()
        return engine.MEU()["mean"]

    def solve_afresh():
        plan_for.cache_clear()
        return DecisionNetwork(network.model).solve().expected_utility

    np.testing.assert_allclose(solve_afresh(), peer_solves(), 1e-5)
    yield Row("Decision, first solve", name, "pyAgrum", timed(peer_solves), timed(solve_afresh))

    engine, states = pyagrum.ShaferShenoyLIMIDInference(peer), itertools.cycle(network.states[root])
    state = next(states)
    expected = peer_solves(engine, state)
    np.testing.assert_allclose(network.solve({root: state}).expected_utility, expected, 1e-5)
    peer_time = timed(lambda: peer_solves(engine, next(states)))
    our_time = timed(lambda: network.solve({root: next(states)}))
    yield Row("Decision, new evidence", name, "pyAgrum", peer_time, our_time)


def whole_command(command, name, path, root):
    arguments = [command, path, *[root] * (command == "sensitivity")]
    peer = [sys.executable, "-c", PEER_SCRIPT, *arguments]
    ours = [sys.executable, "-m", "pgm_suite", "decide", *arguments, "--json"]
    expected = [float(line.split()[0]) for line in subprocess.check_output(peer).splitlines()]
    answer = json.loads(subprocess.check_output(ours))
    if command == "solve":
        found = [answer["expected_utility"]]
    elif command == "information":
        found = list(answer["value_of_information"].values())
    else:
        grid = (point for point in answer["curve"] if point["value"] not in answer["break_even"])
        found = [point["expected_utility"] for point in grid]
    np.testing.assert_allclose(found, expected, atol=1e-3)

    (peer_time, peer_memory), (our_time, our_memory) = (
        timed_process(process) for process in (peer, ours)
    )
    job = f"decide {command}"
    return Row(job, name, "pyAgrum", peer_time, our_time, None, peer_memory, our_memory)


def coupled_chains(count, size):
    """Chains that each lean on the one before, with a sensor each; and the same as one HMM."""
    rng, dbn = np.random.default_rng(0), DynamicBayesianNetwork()
    grid = np.indices([size] * count).reshape(count, -1)
    transition, sensors = np.ones((size**count,) * 2), []
    for n in range(count):
        leans_on = sorted({max(n - 1, 0), n})
        parents, x, y = [(f"X{m}", 0) for m in leans_on], f"X{n}", f"Y{n}"
        moves, reads = (
            rng.dirichlet(np.ones(size), [size] * len(parents)),
            rng.dirichlet([1] * 3, size),
        )
        dbn.add_edges_from([*((parent, (x, 1)) for parent in parents), ((x, 0), (y, 0))])
        dbn.add_cpds(
            TabularCPD((x, 0), size, np.full((size, 1), 1 / size)),
            TabularCPD((x, 1), size, moves.reshape(-1, size).T, parents, [size] * len(parents)),
            TabularCPD((y, 0), 3, reads.T, [(x, 0)], [size]),
        )
        transition *= moves[tuple(grid[leans_on])][:, grid[n]]
        sensors.append(reads)
    peer = CategoricalHMM(size**count, implementation="scaling")
    peer.startprob_, peer.transmat_ = np.full(size**count, 1 / size**count), transition
    peer.emissionprob_ = reduce(np.kron, sensors)
    return DynamicNetwork.from_pgmpy(dbn), peer


def dynamic(count, size, steps):
    network, peer = coupled_chains(count, size)
    frame = network.sample(steps, random_state=0)[[f"Y{n}" for n in range(count)]]
    symbols = np.ravel_multi_index(frame.to_numpy().T, [3] * count)[:, None]
    score, joint = peer.score_samples(symbols)
    np.testing.assert_allclose(network.score(frame), score)
    first = joint.reshape(steps, size, -1).sum(axis=2)
    np.testing.assert_allclose(network.predict_proba(frame)["X0"], first, atol=1e-9)
    path = np.ravel_multi_index(network.predict(frame).to_numpy().T, [size] * count)
    moves, readings = peer.transmat_[path[:-1], path[1:]], peer.emissionprob_[path, symbols[:, 0]]
    path_score = np.log(moves).sum() + np.log(readings).sum() - count * np.log(size)
    np.testing.assert_allclose(path_score, peer.decode(symbols)[0])

    workload = f"{count} chains of {size} states, {steps:,} steps"
    for job, method in [("score", "score"), ("smoothing", "predict_proba"), ("path", "predict")]:
        peer_time = timed(partial(getattr(peer, method), symbols), warm=False)
        ours = timed_ours(partial(getattr(network, method), frame))
        yield Row(
            f"DBN {job}", workload, "hmmlearn", peer_time, *ours, note="peer gets it flattened"
        )


def measure(only=""):
    with tempfile.TemporaryDirectory() as folder:
        files = list(diagram_files(Path(folder)))
        if only in "solving":
            for file in files:
                yield from solving(*file)
        if only in "commands":
            for command in ("solve", "information", "sensitivity"):
                # The last two solve dozens of times, so their large file is the smaller one.
                for file in (files[0], files[-1 if command == "solve" else -2]):
                    yield whole_command(command, *file)
    if only in "dynamic":
        for shape in [(2, 2, 1_000_000), (3, 3, 200_000), (4, 4, 5_000), (2, 2, 100)]:
            yield from dynamic(*shape)


if __name__ == "__main__":
    for row in measure(*sys.argv[1:]):
        print(row, flush=True)
