"""The tagger's probabilities and scores, against enumeration and seqeval."""

import itertools
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval import scheme as seqeval_schemes
from seqeval.metrics import classification_report, f1_score
from seqeval.metrics.sequence_labeling import get_entities

from oracles.tagging import (
    all_span_sets,
    all_taggings,
    invented_corpus,
    second_order_score,
    spell,
    totals,
)
from pgm_suite import Tagger
from pgm_suite.chain.scores import Evidence
from pgm_suite.crf.grouped.base import Grouped
from pgm_suite.crf.grouped.dense import DenseWeights
from pgm_suite.errors import ImpossibleSequenceError
from pgm_suite.inputs.layout import Layout
from pgm_suite.tagger.candidates import Candidates, best_states
from pgm_suite.tagger.known_states import KnownStates
from pgm_suite.text.evaluation import evaluate
from pgm_suite.text.spans import as_tags

WORDS = ["Port", "Kalina", "Rusoson", "Timoville", "Zzz", "gave", "in", "."]
SENTENCES = st.lists(st.sampled_from(WORDS), min_size=1, max_size=5)
SEEDS = st.integers(0, 2**32)


@cache
def doubtful_tagger(model, scheme):
    return Tagger(model, scheme=scheme, epochs=1).fit(*invented_corpus(12, scheme))


def scores_of(tagger, words):
    """The chain's table and the tokens' scores, as they are handed to the engine."""
    lattice, _ = tagger.lattice(words)
    with patch.object(Evidence, "dense", side_effect=Evidence.dense) as handed:
        lattice.log_totals()
    return lattice.chain.scores.tolist(), handed.call_args.args[0].tolist()


@pytest.mark.parametrize("scheme", ["IO", "IOB1", "BIO", "BIOES"])
@pytest.mark.parametrize("model", ["crf", "hmm"])
@settings(max_examples=20)
@given(words=SENTENCES)
def test_every_query_agrees_with_the_list_of_all_taggings(model, scheme, words):
    tagger = doubtful_tagger(model, scheme)
    logs = all_taggings(*scores_of(tagger, words), ["LOC", "PER"], scheme)
    taggings = [(list(tags), log) for tags, log in logs.items()]
    well_formed = {
        tuple(spell(spans, len(words), scheme))
        for spans in all_span_sets(len(words), ["PER", "LOC"])
    }
    assert set(logs) == well_formed if model == "crf" else set(logs) <= well_formed
    ranked = sorted(logs.values(), reverse=True)
    for k in (1, 3, 2000):
        decoded = tagger.decode(words, k)
        assert len({tuple(tags) for tags, _ in decoded}) == len(decoded)
        assert [log for _, log in decoded] == pytest.approx(ranked[:k], abs=1e-9)
        assert [logs[tuple(tags)] for tags, _ in decoded] == pytest.approx(ranked[:k], abs=1e-9)
    best = tagger.predict(words)
    assert logs[tuple(best)] == pytest.approx(ranked[0], abs=1e-9)

    by_tag = totals(taggings, enumerate)
    expected = [[by_tag[at, tag] for tag in tagger.classes_] for at in range(len(words))]
    np.testing.assert_allclose(tagger.predict_proba(words), expected, atol=1e-9)

    by_entity = totals(taggings, get_entities)
    (entities,) = tagger.entities([words])
    assert [(each.label, each.start, each.end - 1) for each in entities] == get_entities(best)
    for each in entities:
        assert each.probability == pytest.approx(
            by_entity[each.label, each.start, each.end - 1], abs=1e-9
        )


@given(SEEDS, st.lists(st.integers(0, 4), min_size=1, max_size=3))
def test_viterbi_over_candidates_finds_the_best_path(seed, lengths):
    rng = np.random.default_rng(seed)
    allowed = [rng.permutation(4)[: rng.integers(1, 5)] for _ in range(5)]
    starts, states = np.cumsum([0, *map(len, allowed)]), np.concatenate(allowed).astype(np.int32)
    candidates = Candidates(starts, states, rng.normal(size=len(states)))
    table, ending = rng.normal(size=(21, 4)), rng.normal(size=4)
    symbols, offsets = rng.integers(5, size=sum(lengths), dtype=np.int32), np.cumsum([0, *lengths])
    found = best_states(table, ending, candidates, symbols, offsets)
    for start, stop in itertools.pairwise(np.unique(offsets)):
        rows = candidates.dense(symbols[start:stop], 4)
        paths = itertools.product(range(4), repeat=stop - start)
        best = max(second_order_score(table, rows, ending, path) for path in paths)
        assert second_order_score(table, rows, ending, found[start:stop]) == pytest.approx(best)


@given(SEEDS, st.sampled_from([1, 5, 24, 25, 49]))
def test_grouped_scores_are_plain_sums(seed, states):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(9, states)).astype(np.float32)
    starts = np.cumsum([0, *rng.integers(4, size=5)])
    own, slots, items = (
        rng.integers(-1, top, shape, np.int32)
        for top, shape in [(9, (2, 6)), (5, (6, 3)), (9, starts[-1])]
    )
    expected = np.zeros((6, states))
    for token in range(6):
        grouped = [items[starts[group] : starts[group + 1]] for group in slots[token] if group >= 0]
        for attribute in itertools.chain(own[:, token], *grouped):
            expected[token] += rows[attribute] * (attribute >= 0)
    scores = DenseWeights.of(rows).scores(Grouped(own, slots, starts, items))
    np.testing.assert_allclose(scores, expected, atol=1e-5)  # Groups are single precision.


TAGS = st.sampled_from(["O", *(f"{letter}-{kind}" for letter in "BIES" for kind in ("A", "B-2"))])


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150)
@given(st.lists(st.lists(st.tuples(TAGS, TAGS), max_size=7), max_size=4))
def test_entity_scores_are_those_of_seqeval_even_on_ill_formed_tags(sentences):
    sentences = [[("B-A", "B-A")], *sentences]
    true, predicted = ([[pair[side] for pair in each] for each in sentences] for side in (0, 1))
    ours, theirs = (
        evaluate(true, predicted),
        classification_report(true, predicted, output_dict=True),
    )
    assert set(ours.entities) == {name for name in theirs if "avg" not in name}
    for name, score in (ours.entities | {"micro avg": ours.overall}).items():
        assert score == pytest.approx(tuple(theirs[name].values()))
    pairs = [pair for each in sentences for pair in each]
    assert ours.confusion.tolist() == [
        [pairs.count((a, b)) for b in ours.labels] for a in ours.labels
    ]
    assert ours.accuracy == pytest.approx(np.mean([a == b for a, b in pairs]))


LETTERS = st.sampled_from("BIO")


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.lists(st.tuples(LETTERS, LETTERS), max_size=7), max_size=3))
def test_untyped_spans_are_scored_as_seqeval_does(sentences):
    sentences = [[("O", "O")], *sentences]
    true, predicted = ([[pair[side] for pair in each] for each in sentences] for side in (0, 1))
    assert evaluate(true, predicted).f1 == pytest.approx(f1_score(true, predicted))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("scheme", "theirs", "letters"),
    [
        ("BIO", "IOB2", "BI"),
        ("IOE", "IOE2", "IE"),
        ("BIOES", "IOBES", "BIES"),
        ("BILOU", "BILOU", "BILU"),
    ],
)
@given(data=st.data())
def test_strict_scores_are_those_of_seqeval(scheme, theirs, letters, data):
    tags = st.sampled_from(["O", *(f"{letter}-{kind}" for letter in letters for kind in "XY")])
    pairs = data.draw(st.lists(st.lists(st.tuples(tags, tags), max_size=7), max_size=4))
    sentences = [[(tag, tag) for tag in spell([("X", 0, 2)], 2, scheme)], *pairs]
    true, predicted = ([[pair[side] for pair in each] for each in sentences] for side in (0, 1))
    report = classification_report(
        true, predicted, output_dict=True, mode="strict", scheme=getattr(seqeval_schemes, theirs)
    )
    ours = evaluate(true, predicted, scheme, strict=True).overall
    assert ours == pytest.approx(tuple(report["micro avg"].values()))


def agrees(tags, given):
    return all(each in (None, tag) for tag, each in zip(tags, given, strict=True))


@pytest.mark.parametrize("scheme", ["IO", "IOB1", "BIO", "BIOES"])
@given(words=SENTENCES, data=st.data())
def test_pins_condition_on_their_tags(scheme, words, data):
    tagger = doubtful_tagger("crf", scheme)
    pins = [data.draw(st.none() | st.sampled_from(tagger.classes_)) for _ in words]
    logs = all_taggings(*scores_of(tagger, words), ["LOC", "PER"], scheme)
    if not (kept := {tags: log for tags, log in logs.items() if agrees(tags, pins)}):
        with pytest.raises(ImpossibleSequenceError):
            tagger.predict(words, pinned=pins)
        return
    total = np.logaddexp.reduce(list(kept.values()))
    kept = {tags: log - total for tags, log in kept.items()}
    decoded = {tuple(tags): log for tags, log in tagger.decode(words, 2000, pinned=pins)}
    assert decoded == pytest.approx(kept, abs=1e-9)
    by_tag = totals(kept.items(), enumerate)
    expected = [[by_tag[at, tag] for tag in tagger.classes_] for at in range(len(words))]
    np.testing.assert_allclose(tagger.predict_proba(words, pinned=pins), expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("scheme", ["IO", "BIO", "BIOES", "BIOE", "BILOU", "IOE"])
@given(st.sampled_from(all_span_sets(4, "XY")), st.lists(st.booleans(), min_size=4, max_size=4))
def test_partial_tags_leave_just_the_taggings_that_agree_with_them(scheme, spans, is_hidden):
    given = [None if h else tag for tag, h in zip(spell(spans, 4, scheme), is_hidden, strict=True)]
    whole = spell([("X", 0, 2), ("Y", 2, 3)], 4, scheme)
    layout = Layout(np.array([0, 4, 8, 9]), "nested")
    states, path, choices = KnownStates.learn(
        as_tags([*given, *whole, None], layout), layout, scheme
    )
    allowed = [choices[~at] if at < 0 else np.arange(len(states)) == at for at in path[:4]]
    rows = np.where(allowed, 0.0, -np.inf).tolist()
    table = np.where(states.allowed(), 0.0, -np.inf).tolist()
    every = {tuple(spell(each, 4, scheme)) for each in all_span_sets(4, "XY")}
    assert set(all_taggings(table, rows, ["X", "Y"], scheme)) == {
        t for t in every if agrees(t, given)
    }
