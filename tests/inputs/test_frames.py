"""polars and Arrow give what pandas gives, wherever a frame is taken."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from pgm_suite import (
    CRF,
    HMM,
    DynamicNetwork,
    HMMMixture,
    NaiveBayes,
    Network,
    NetworkClassifier,
    Sequences,
    Tagger,
)

rng = np.random.default_rng(0)
hidden = np.arange(120) // 10 % 2
TABLE = pd.DataFrame(
    {
        "id": pd.array(2**60 + np.arange(120) // 30, "Int64"),
        "day": pd.date_range("2020-01-01", periods=120)[::-1],
        "x": np.where(rng.random(120) < 0.1, np.nan, rng.normal(3 * hidden)),
        "count": pd.array(np.where(rng.random(120) < 0.1, None, rng.poisson(2 + hidden)), "Int64"),
        "size": pd.Categorical.from_codes(rng.integers(0, 2, 120), ["small", "large"], True),
        "word": np.where(rng.random(120) < 0.2 + 0.6 * hidden, "up", "down"),
        "state": np.array(["off", "on"])[hidden],
    }
)
LENGTHS = {"lengths": [30] * 4}


def polars(data):
    made = pl.from_pandas(data)
    has_order = data.ndim == 2 and "size" in data
    return made.cast({"size": pl.Enum(["small", "large"])}) if has_order else made


LIBRARIES = {
    "polars": polars,
    "lazy polars": lambda data: polars(data).lazy() if data.ndim == 2 else polars(data),
    "Arrow": lambda data: pa.table(data) if data.ndim == 2 else pa.array(data),
}


def hmm_with_covariates(of):
    X = of(TABLE[["x", "size"]])
    hmm = HMM(2, transition_on=["size"], random_state=0).fit(X)
    ahead = hmm.forecast(X, 3, future=of(TABLE[["size"]].head(3)))
    return np.r_[hmm.estimates(X).estimate, np.ravel(ahead.states)]


def hmm_on_a_long_table(of):
    batch = Sequences.from_frame(of(TABLE), by="id", time="day", values=["x", "count"])
    assert len(batch) == 4
    return HMM().fit(batch, of(TABLE.state)).predict_proba(batch)


def mixture_of_frames(of):
    batch = [of(part[["x"]].reset_index(drop=True)) for _, part in TABLE.groupby("id")]
    return HMMMixture(HMM(1), n_groups=2, random_state=0).fit(batch).predict_proba(batch)


def hmm_on_a_column(of):
    return HMM().fit(of(TABLE.word), of(TABLE.state)).filter(of(TABLE.word))


def crf(of):
    X = of(TABLE[["word", "count"]])
    return CRF().fit(X, of(TABLE.state), **LENGTHS).predict_proba(X, **LENGTHS)


def tagger(of):
    X = of(TABLE[["word"]])
    return Tagger(random_state=0).fit(X, of(TABLE.state), **LENGTHS).predict_proba(X, **LENGTHS)


def naive_bayes(of):
    texts, counts = of(TABLE.word + " again"), of(TABLE[["count"]].fillna(0).assign(more=hidden))
    return [NaiveBayes().fit(X, of(TABLE.state)).predict_proba(X) for X in (texts, counts)]


def network(of):
    net = Network.learn(of(TABLE[["size", "word", "state", "count"]]), random_state=0)
    cases = of(TABLE[["word", "count"]])
    assert list(net.query("size")) == ["small", "large"]
    assert net.predict(cases).shape == (120, 4)
    return np.c_[net.predict_proba(cases, "state"), net.score_samples(cases)]


def classifier(of):
    X = of(TABLE[["x", "size", "word"]])
    return NetworkClassifier().fit(X, of(TABLE.state)).predict_proba(X)


def dynamic_network(of):
    arcs = [(("state", 0), ("state", 1)), (("state", 0), ("word", 0))]
    net = DynamicNetwork.learn(of(TABLE[["state", "word"]]), arcs, **LENGTHS)
    return net.filter(of(TABLE[["word"]]), "state", **LENGTHS)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    "job",
    [
        *(hmm_with_covariates, hmm_on_a_long_table, hmm_on_a_column, mixture_of_frames),
        *(crf, tagger, naive_bayes, network, classifier, dynamic_network),
    ],
)
def test_as_with_pandas(job, library):
    np.testing.assert_allclose(job(LIBRARIES[library]), job(lambda data: data))
