"""Calls so small that the Python around them is most of the time, beside hmmlearn and CRFsuite."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from hmmlearn.hmm import CategoricalHMM, GaussianHMM

from benchmarks import tagging_peer
from benchmarks.crf_peer import features
from benchmarks.timing import Row, timed
from pgm_suite import CRF, HMM, DynamicNetwork, Tagger, read_conll
from pgm_suite.emissions import Gaussian

STATES, SYMBOLS, SECONDS, SENTENCES = 4, 8, 0.05, 200


def models():
    """Ours and hmmlearn's, for each kind of emission."""
    rng = np.random.default_rng(0)
    start, *transition = rng.dirichlet(np.ones(STATES), 1 + STATES)
    table = rng.dirichlet(np.ones(SYMBOLS), STATES)
    means, variances = np.arange(float(STATES))[:, None], np.ones((STATES, 1))
    symbols = CategoricalHMM(STATES, n_features=SYMBOLS, implementation="scaling")
    numbers = GaussianHMM(STATES, implementation="scaling")
    symbols.emissionprob_, numbers.means_, numbers.covars_ = table, means, variances
    for peer in (symbols, numbers):
        peer.startprob_, peer.transmat_ = start, np.array(transition)
    return {
        "categorical": (HMM.from_params(start, transition, table), symbols),
        "Gaussian": (HMM.from_params(start, transition, Gaussian(means, variances)), numbers),
    }


def ask_peer(peer, query, X):
    """hmmlearn takes a column and gives arrays, so pandas is unwrapped and wrapped around it."""
    values = X["Symbol"] if isinstance(X, dict) else X
    is_series = isinstance(values, pd.Series)
    column = (values.to_numpy() if is_series else np.asarray(values))[:, None]
    answer = getattr(peer, query)(column)
    if query == "score" or not (is_series or isinstance(X, dict)):
        return answer
    wrap = pd.Series if is_series and answer.ndim == 1 else pd.DataFrame
    return wrap(answer, values.index if is_series else None, copy=False)


def compare(job, workload, peer_name, theirs, ours):
    return Row(job, workload, peer_name, timed(theirs, SECONDS), timed(ours, SECONDS))


def sequences():
    for kind, (hmm, peer) in models().items():
        for steps in (20, 200):
            values = hmm.sample(steps, random_state=0).observations
            forms = [
                ("HMM", hmm, "list", values.tolist()),
                ("HMM", hmm, "array", values),
                ("HMM", hmm, "Series", pd.Series(values)),
            ]
            if kind == "categorical":
                network = DynamicNetwork.from_pgmpy(hmm.to_pgmpy())
                forms.append(("dynamic network", network, "dict", {"Symbol": values}))
            for name, model, form, X in forms:
                for query in ("score", "predict", "predict_proba"):
                    theirs, ours = (
                        partial(ask_peer, peer, query, X),
                        partial(getattr(model, query), X),
                    )
                    answers = [np.ravel(call()) for call in (ours, theirs)]
                    if query == "predict":  # Of two paths that tie, each may choose either.
                        answers = [hmm.decode(values, pinned=path)[0][1] for path in answers]
                    np.testing.assert_allclose(*answers, atol=1e-9)
                    workload = f"{query}, {kind}, {form} of {steps}"
                    yield compare(f"Small call, {name}", workload, "hmmlearn", theirs, ours)

        # hmmlearn has no stream. Its least work for a new step is a call on that step alone.
        step, stream = values[:1, None], hmm.stream()
        np.testing.assert_allclose(stream.update(step.item()), peer.predict_proba(step)[0])
        theirs, ours = partial(peer.predict_proba, step), partial(stream.update, step.item())
        yield compare("Small call, HMM", f"stream update, {kind}", "hmmlearn", theirs, ours)


def sentences():
    corpus = read_conll(Path(os.environ["PGM_SUITE_DATA"]) / "tagging" / "wikigold.conll.txt")
    train, tags = corpus.sentences[SENTENCES:], corpus.tags[SENTENCES:]
    test, truth = corpus.sentences[:SENTENCES], np.concatenate(corpus.tags[:SENTENCES])
    with tempfile.TemporaryDirectory() as folder:
        tagging_peer.train(Path(folder, "model"), train, tags, 100)
        peer = tagging_peer.opened(Path(folder, "model"))
        crf, tagger = CRF(c2=0.1).fit(list(map(features, train)), tags), Tagger().fit(train, tags)
        described = list(map(features, test))
        cases = {
            "CRF": (
                lambda: list(map(peer.tag, described)),
                lambda: list(map(crf.predict, described)),
            ),
            "Tagger": (
                lambda: tagging_peer.predict(peer, test),
                lambda: list(map(tagger.predict, test)),
            ),
        }
        for name, (theirs, ours) in cases.items():
            their_accuracy, accuracy = (
                np.mean(np.concatenate(f()) == truth) for f in (theirs, ours)
            )
            assert accuracy > their_accuracy - 0.01
            workload = f"wikigold, a call for each of {SENTENCES} sentences"
            yield compare(f"Small call, {name}", workload, "CRFsuite", theirs, ours)


def measure():
    yield from sequences()
    yield from sentences()


if __name__ == "__main__":
    for row in measure():
        print(f"{row}({row.our_time * 1e6:.0f} µs)", flush=True)
