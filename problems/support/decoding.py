"""What the robot, typos and topics share: declare, train, decode, and check against pgmpy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pgmpy.models import DynamicBayesianNetwork

from pgm_suite import HMM
from pgm_suite.problems.support import unrolled
from pgm_suite.problems.support.corpus import Corpus, Names, Steps, names
from pgm_suite.problems.support.worksheet import Worksheet

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STEPS_CHECKED = 4


@dataclass
class Decoded:
    """A model's guess at every state of the test part."""

    label: str
    hmm: HMM
    states: Names
    wrong: NDArray[np.bool_]
    log_probability: float | None

    @property
    def errors(self) -> int:
        return int(self.wrong.sum())

    @property
    def rate(self) -> float:
        return float(self.wrong.mean())


@dataclass
class Results:
    """The assignment's two models and our best, on one corpus."""

    corpus: Corpus
    first: Decoded
    second: Decoded
    best: Decoded


@dataclass(frozen=True)
class Chain:
    """The names of a problem's two variables."""

    hidden: str
    observed: str

    def declare(self, order: int) -> Any:
        """A DBN's edges span one step at most, so order 2 carries a copy of the last state."""
        now, following = (self.hidden, 0), (self.hidden, 1)
        edges = [(now, following), (now, (self.observed, 0))]
        if order == 2:
            edges += [(now, ("Previous", 1)), (("Previous", 0), following)]
        return DynamicBayesianNetwork(edges)

    def laplace(self, corpus: Corpus, order: int) -> Decoded:
        """The assignment's estimator, and the Viterbi path."""
        hmm = HMM.from_pgmpy(self.declare(order))
        hmm.set_params(smoothing="laplace", states=corpus.states, symbols=corpus.symbols)
        return best_path(f"order {order}, Laplace", trained(hmm, corpus.train), corpus.test)

    def solve(self, corpus: Corpus, best: Decoded) -> Results:
        return Results(corpus, self.laplace(corpus, 1), self.laplace(corpus, 2), best)

    def explain(self, sheet: Worksheet, meaning: str) -> None:
        """Draw the two models, and state the estimates and the recursion."""

        def draw(order: int) -> "Figure":
            from pgm_suite.plots.graphs import draw_chain

            return draw_chain("X", ("E",), order=order)

        sheet.heading("The model")
        sheet.text(f"""{meaning} An HMM assumes that the next state depends only on the last one (or
            two, at order 2), that an output depends only on its state, and that neither rule
            changes with time.""")
        sheet.figure("Order 1.", lambda: draw(1))
        sheet.figure("Order 2: a state also depends on the one before last.", lambda: draw(2))
        sheet.text("""Each table is counted in the training part, with one added to every count
            (Laplace). Here c is what the row is conditioned on, and n the number of outcomes.""")
        sheet.formula(
            "P(x | c) = (count(c, x) + 1) / (count(c) + n)",
            r"P(x \mid c) = \frac{\mathrm{count}(c, x) + 1}{\mathrm{count}(c) + n}",
        )
        sheet.text("""Viterbi keeps the score of the best path into each state (each pair of states,
            at order 2), and traces the winner back from the end.""")
        sheet.formula(
            "m[t](x) = log P(e[t] | x) + max_w (m[t-1](w) + log P(x | w))",
            r"m_t(x) = \log P(e_t \mid x) + \max_w\, (m_{t-1}(w) + \log P(x \mid w))",
        )

    def check(self, sheet: Worksheet, results: Results) -> None:
        """pgmpy builds the whole posterior over paths, so it is given only the first few steps."""
        test = results.corpus.test
        window = test.outputs[: min(_STEPS_CHECKED, test.lengths[0])].tolist()
        for decoded in (results.first, results.second):
            hmm = decoded.hmm
            dbn = hmm.to_pgmpy(self.hidden, self.observed)
            joint = unrolled.posterior(dbn, self.hidden, {self.observed: window})
            path, score = hmm.decode(window)[0]
            ours = np.exp(score - hmm.score(window))
            of_our_path = joint[tuple(hmm.states_.index(state) for state in path)]
            sheet.agree(
                f"the best path and the marginals of {len(window)} steps, {decoded.label}",
                [ours, ours, *np.ravel(hmm.predict_proba(window))],
                [joint.max(), of_our_path, *np.ravel(unrolled.marginals(joint))],
            )


def trained(hmm: HMM, steps: Steps) -> HMM:
    return hmm.fit(steps.outputs, steps.states, lengths=steps.lengths)


def best_path(label: str, hmm: HMM, test: Steps) -> Decoded:
    """The most probable path of each sequence."""
    paths = hmm.decode(test.outputs, lengths=test.lengths)
    states = names(state for ((path, _),) in paths for state in path)
    return Decoded(label, hmm, states, states != test.states, sum(score for ((_, score),) in paths))


def best_steps(label: str, hmm: HMM, test: Steps) -> Decoded:
    """Each step's most probable state, which minimises the expected number of errors."""
    beliefs = hmm.predict_proba(test.outputs, lengths=test.lengths)
    states = names(hmm.states_)[beliefs.argmax(axis=1)]
    return Decoded(label, hmm, states, states != test.states, None)


def expected_error_rate(hmm: HMM, test: Steps) -> float:
    """The rate that `best_steps` would have if the model were true."""
    return float(1 - hmm.predict_proba(test.outputs, lengths=test.lengths).max(axis=1).mean())


def tabulate(sheet: Worksheet, results: Results, baseline: str, guesses: Names) -> dict[str, Any]:
    """Show each model's errors under those of a baseline's guesses, and give them for --json."""
    test = results.corpus.test
    missed = int((guesses != test.states).sum())
    models = {"order_1": results.first, "order_2": results.second, "best": results.best}
    figures: dict[str, list[Any]] = {
        "baseline": [baseline, missed, missed / len(guesses), None]
    } | {
        key: [each.label, each.errors, each.rate, each.log_probability]
        for key, each in models.items()
    }
    sheet.table(
        ["model", f"errors in {len(guesses):,}", "rate, %", "log P(best paths, outputs)"],
        ([label, n, round(100 * rate, 2), score] for label, n, rate, score in figures.values()),
    )
    fields = ["model", "errors", "error_rate", "log_probability"]
    rows = {key: dict(zip(fields, row, strict=True)) for key, row in figures.items()}
    return {"steps": len(guesses), **rows}


def guess_from_output(corpus: Corpus) -> Names:
    """A baseline with no memory: each output's commonest state in training."""
    outputs, known = pd.factorize(corpus.train.outputs)
    states, state_names = pd.factorize(corpus.train.states)
    counts = np.zeros((len(known) + 1, len(state_names)), np.int64)
    np.add.at(counts, (outputs, states), 1)
    counts[-1] = counts.sum(axis=0)  # Unseen outputs get the index -1.
    seen = pd.Index(known).get_indexer(corpus.test.outputs)
    guesses: Names = names(state_names)[counts.argmax(axis=1)[seen]]
    return guesses


def share(flags: NDArray[np.bool_]) -> float:
    """The fraction that is true; NaN where there is nothing to count."""
    return float(flags.mean()) if len(flags) else float("nan")


def change(before: Decoded, after: Decoded) -> str:
    """How the error rate moves, as words: "falls from 9.0% to 4.0%"."""
    if abs(after.errors - before.errors) <= 0.05 * before.errors:
        return f"barely moves, from {before.rate:.1%} to {after.rate:.1%}"
    verb = "falls" if after.errors < before.errors else "rises"
    return f"{verb} from {before.rate:.1%} to {after.rate:.1%}"
