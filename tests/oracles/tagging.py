"""Tagging by enumeration, and label schemes written out longhand."""

import itertools
import math
import random
from collections import defaultdict


def spell(spans, length, scheme):
    """Tags for (type, start, stop) spans."""
    tags, previous = ["O"] * length, None
    for kind, start, stop in sorted(spans, key=lambda span: span[1]):
        letters = ["I"] * (stop - start)
        if scheme == "IOE":
            letters[-1] = "E"
        elif scheme == "BIOE":
            letters[-1], letters[0] = "E", "B"
        elif scheme == "BIO" or (scheme == "IOB1" and previous == (kind, start)):
            letters[0] = "B"
        elif scheme in ("BIOES", "BILOU", "BMES"):
            inside, last, alone = {"BIOES": "IES", "BILOU": "ILU", "BMES": "MES"}[scheme]
            letters = [alone] if stop - start == 1 else ["B", *inside * (stop - start - 2), last]
        tags[start:stop] = [f"{letter}-{kind}" for letter in letters]
        previous = kind, stop
    return tags


def all_span_sets(length, kinds, start=0):
    """Every way to mark spans that do not overlap."""
    if start == length:
        return [[]]
    found = all_span_sets(length, kinds, start + 1)
    for stop, kind in itertools.product(range(start + 1, length + 1), kinds):
        found += [[(kind, start, stop), *rest] for rest in all_span_sets(length, kinds, stop)]
    return found


def all_taggings(table, rows, kinds, scheme):
    """Each possible tagging's log probability, by scoring every set of spans.

    `rows` scores each token's states: outside, and then for each of `kinds` a span's first, inner,
    last and only token. `table` scores moves, in a chain of order 1 or 2.
    """
    scores = {}
    for spans in all_span_sets(len(rows), kinds):
        path = [0] * len(rows)
        for kind, start, stop in spans:
            places = [3] if stop - start == 1 else [0, *[1] * (stop - start - 2), 2]
            path[start:stop] = [1 + 4 * kinds.index(kind) + place for place in places]
        if len(table) > 1 + len(rows[0]):
            score = second_order_score(table, rows, [0.0] * len(rows[0]), path)
        else:
            moves = zip([-1, *path], path, rows, strict=False)
            score = sum(table[1 + before][state] + row[state] for before, state, row in moves)
        if score > -math.inf:
            tags = tuple(spell(spans, len(rows), scheme))
            assert tags not in scores, "two paths are written alike"
            scores[tags] = score
    log_total = math.log(sum(map(math.exp, scores.values())))
    return {tags: score - log_total for tags, score in scores.items()}


def totals(taggings, facts_of):
    """The probability of each fact, summed over (tags, log probability) pairs."""
    sums = defaultdict(float)
    for tags, log_probability in taggings:
        for fact in facts_of(tags):
            sums[fact] += math.exp(log_probability)
    return sums


def second_order_score(table, rows, ending, path):
    """`table` has the start row, then a row per first state, then one per pair of states."""
    size, total = len(table[0]), ending[path[-1]]
    for step, state in enumerate(path):
        context = 0 if step == 0 else 1 + path[step - 1]
        context += size * (1 + path[step - 2]) if step > 1 else 0
        total += table[context][state] + rows[step][state]
    return total


def invented_corpus(count, scheme="BIO", seed=0):
    """Sentences about invented people and places, some of whom stand side by side."""
    rng = random.Random(seed)

    def name(ending):
        stem = "".join(rng.choice("bdklmrst") + rng.choice("aeiou") for _ in range(2))
        return stem.title() + ending

    frames = [
        "PER visited LOC .",
        "we saw PER in LOC",
        "LOC is far",
        "they gave PER PER",
        "it rained",
    ]
    sentences, tags = [], []
    for _ in range(count):
        words, spans = [], []
        for part in rng.choice(frames).split():
            start = len(words)
            if part == "PER":
                words += [name("na") for _ in range(rng.randrange(3))] + [name("son")]
            elif part == "LOC":
                words += ["Port"] * rng.randrange(2) + [name("ville")]
            else:
                words.append(part)
            spans += [(part, start, len(words))] * part.isupper()
        sentences.append(words)
        tags.append(spell(spans, len(words), scheme))
    return sentences, tags


def as_conll(sentences, tags, document_size=None):
    blocks = []
    for number, (words, labels) in enumerate(zip(sentences, tags, strict=True)):
        if document_size and number % document_size == 0:
            blocks.append("-DOCSTART- O")
        blocks.append("\n".join(map(" ".join, zip(words, labels, strict=True))))
    return "\n\n".join(blocks) + "\n"


def as_texts(sentences, tags, separator=" "):
    """(text, annotations) pairs, from sentences with BIO tags."""
    pairs = []
    for words, labels in zip(sentences, tags, strict=True):
        spans, start = [], 0
        for word, tag in zip(words, labels, strict=True):
            if tag != "O":
                first = spans.pop()[0] if tag[0] == "I" else start
                spans.append((first, start + len(word), tag[2:]))
            start += len(word) + len(separator)
        pairs.append((separator.join(words), {"entities": spans}))
    return pairs
