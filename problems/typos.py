"""Correcting typos with a model of which letters follow which."""

import re
import unicodedata
from collections import Counter
from itertools import pairwise
from pathlib import Path
from pydoc_data.topics import topics
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pgmpy.models import DynamicBayesianNetwork
from typer import Argument, Option

from pgm_suite import HMM, plots
from pgm_suite.errors import InputError
from pgm_suite.problems import (
    Comparison,
    Corpus,
    Decoded,
    EncodingOption,
    Names,
    OutputOption,
    Steps,
    Worksheet,
    chain_to_learn,
    hmm_primer,
    listed,
    percent,
    problem_app,
    read_text,
    run,
    share,
)

RATES = [0.1, 0.2]  # The share of letters mistyped, in each version of the text.
ORDERS = [4, 5, 6]  # Our best model is of one of these.
TEST_LENGTH = 3000  # Of our own text.


def declare(order: int) -> DynamicBayesianNetwork:
    return chain_to_learn("Meant", "Typed", order)


def try_orders(corpus: Corpus) -> dict[int, int]:
    """Each order's errors on the end of the training text, up to the first that does no better."""
    train = corpus.train
    rest, held_out = train.cut(
        len(train.states) - min(len(corpus.test.states), len(train.states) // 5)
    )
    errors: dict[int, int] = {}
    for order in sorted(ORDERS):
        errors[order] = Decoded.by_viterbi("", rest.learn(declare(order)), held_out).errors
        if _best(errors) != order:
            break
    return errors


def correct(corpus: Corpus, order: int) -> Comparison:
    hmm = corpus.train.learn(declare(order))
    best = Decoded.by_viterbi(f"best: order {order}", hmm, corpus.test)
    return Comparison.run(declare, corpus, best)


def _best(errors: dict[int, int]) -> int:
    return min(errors, key=errors.__getitem__)


def solve(data: Path | None = None, encoding: str | None = None) -> Worksheet:
    """Correct text in which some of the letters were mistyped."""
    sheet = Worksheet("Correcting typos", _question())
    _introduce(sheet, own_data=data is None)
    outcomes = []
    for rate in sorted(RATES):
        name = f"typos{100 * rate:g}"
        if data is None:
            corpus = simulate(python_manual(), rate, TEST_LENGTH)
        else:
            corpus = Corpus.read(data / f"{name}.data", encoding)
        tried = try_orders(corpus)
        results = correct(corpus, _best(tried))
        outcomes.append(_show(sheet, name, rate, results, tried))
    _discuss_assumptions(sheet, results)
    _discuss_failures(sheet, results)
    _compare_with_assignment(sheet, results, rate, own_data=data is None)
    sheet.answer(f"""The share of wrong characters as typed, at order 1, at order 2 and with our
        best model is {"; ".join(outcomes)}.""")
    as_typed = share(results.corpus.test.outputs != results.corpus.test.states)
    sheet.conclude(f"""Of the hardest text, {as_typed:.1%} is wrong as typed,
        {results.second.rate:.1%} at order 2 and {results.best.rate:.1%} at best.""")
    sheet.record(own_data=data is None)
    return sheet


# The typist

SPACE = "_"
# Each row of a QWERTY keyboard, and how far to the right it starts.
_ROWS = {"qwertyuiop": 0.0, "asdfghjkl": 0.25, "zxcvbnm": 0.75}
_PLACES = {
    key: (start + column, row)
    for row, (keys, start) in enumerate(_ROWS.items())
    for column, key in enumerate(keys)
}
NEIGHBOURS = {
    key: [
        other
        for other, (other_x, other_y) in _PLACES.items()
        if other != key and abs(other_x - x) <= 1 and abs(other_y - y) <= 1
    ]
    for key, (x, y) in _PLACES.items()
}


def mistype(meant: Names, rate: float, near: dict[str, list[str]], seed: int) -> Names:
    """Hit one of the keys `near` a letter, for a share of the letters but for no space."""
    rng = np.random.default_rng(seed)
    slips = np.flatnonzero((rng.random(len(meant)) < rate) & pd.Index(meant).isin(near))
    choices = [near[key] for key in meant[slips]]
    picks = rng.integers([len(keys) for keys in choices])
    typed = meant.copy()
    typed[slips] = [keys[pick] for keys, pick in zip(choices, picks, strict=True)]
    return typed


def simulate(text: str, rate: float, test_length: int, seed: int = 0) -> Corpus:
    """A text's letters and spaces, mistyped. Its opening is the test part."""
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.lower()))
    meant = np.array(list(SPACE.join(re.findall("[a-z]+", unaccented))), object)
    if len(meant) <= test_length:
        raise InputError(
            f"the text has {len(meant):,} letters and spaces, which leaves none for training "
            f"after the {test_length:,} for testing"
        )
    typed = mistype(meant, rate, NEIGHBOURS, seed)
    return Corpus(
        Steps(meant[test_length:], typed[test_length:], [len(meant) - test_length]),
        Steps(meant[:test_length], typed[:test_length], [test_length]),
    )


def python_manual() -> str:
    """The prose of Python's built-in help. Repeated paragraphs would be in both parts."""
    paragraphs = (part for name in sorted(topics) for part in topics[name].split("\n\n"))
    prose = (part for part in paragraphs if part[:1].isalpha() and part.endswith("."))
    return " ".join(dict.fromkeys(" ".join(part.split()) for part in prose))


# The write-up

# The assignment's rate of typos, and the error rates that it reports at orders 1 and 2.
_REPORTED_RATE, _REPORTED_ERRORS = 0.2, (0.078, 0.033)
_LETTERS_SHOWN, _LETTERS_ACROSS = 80, 40


def _question() -> str:
    return f"""A typist hits a neighbouring key for some letters, but never misses the space bar.
        The share of such letters, in each version of a text, is
        {listed(f"{rate:.0%}" for rate in sorted(RATES))}. Learn an HMM from text in which both the
        intended and the typed letters are known, and correct a new text. How well do first- and
        second-order models do, what do they assume, and which typos defeat them?"""


def _introduce(sheet: Worksheet, own_data: bool) -> None:
    if own_data:
        sheet.text("This text is our own choice: Python's built-in help, mistyped by those rules.")
        sheet.terminal("--data FOLDER reads the course's.")
    sheet.heading("The model")
    sheet.text("The state is the letter that was meant, and the output is the one typed.")
    sheet.include(hmm_primer())
    sheet.text("""Our best model is of a higher order, where most contexts are too rare for
        Laplace's rule. So each context c leans on c′, the same without its oldest letter, in
        proportion to k, the number of different letters x seen after it (Witten and Bell).""")
    sheet.formula(
        "P(x | c) = (count(c, x) + k P(x | c′)) / (count(c) + k)",
        r"P(x \mid c) = \frac{\mathrm{count}(c, x) + k\, P(x \mid c')}{\mathrm{count}(c) + k}",
    )


def _show(
    sheet: Worksheet, name: str, rate: float, results: Comparison, tried: dict[int, int]
) -> str:
    """Show one version's errors, and give them as words."""
    test = results.corpus.test
    sheet.heading(f"{rate:.0%} of letters mistyped")
    counts = listed(f"{count:,} at order {order}" for order, count in tried.items())
    sheet.text(f"""The order is chosen on the end of the training text, by models learned from the
        rest. Their errors there number {counts}.""")
    figures = results.tabulate(sheet, "as typed", test.outputs)
    sheet.record(**{name: figures | {"best_order": _best(tried)}})
    results.check(sheet)

    versions = {"meant": test.states, "typed": test.outputs, "order 1": results.first.states}
    versions |= {"order 2": results.second.states, "best": results.best.states}
    start = "".join(test.states).rfind(SPACE, 0, len(test.states) // 2) + 1
    shown = slice(start, start + _LETTERS_SHOWN)
    lines = {key: "".join(each[shown]).replace(SPACE, " ") for key, each in versions.items()}
    sheet.terminal("\n".join(f"{key:<9}{line}" for key, line in lines.items()))
    sheet.figure("The middle of the test text, with wrong letters marked.", lambda: _draw(lines))
    rates = (figures[key]["error_rate"] for key in ("baseline", "order_1", "order_2", "best"))
    return f"{listed(map(percent, rates))} on the {rate:.0%} text"


def bits_per_letter(hmm: HMM, text: Names) -> float:
    """How surprised the model's transitions are by a correct text, where it knows the letters."""
    known = text[pd.Index(text).isin(hmm.states_)]
    best: Any = hmm.decode([None] * len(known), pinned=known)  # With no outputs, log P(letters).
    return float(-best[0][1] / np.log(2) / max(len(known), 1))


def _discuss_assumptions(sheet: Worksheet, results: Comparison) -> None:
    train, test = results.corpus.train, results.corpus.test
    slips = (train.outputs != train.states)[train.states != SPACE]
    bits = [bits_per_letter(each.hmm, test.states) for each in _models(results)]
    sheet.heading("Do the assumptions hold?")
    sheet.text(f"""The assumption about outputs holds, because the typos were made that way: in the
        hardest text {percent(share(slips))} of letters are mistyped, and
        {percent(share(slips[1:][slips[:-1]]))} of those that follow a typo. Real typists also drop,
        double and swap letters, which one output per state cannot express.""")
    sheet.text(f"""The Markov assumption does not hold: English remembers more than a letter. The
        test text costs {bits[0]:.2f} bits a character at order 1, {bits[1]:.2f} at order 2 and
        {bits[2]:.2f} in our best model, which has {results.best.hmm.n_parameters_:,} parameters to
        learn from {len(train.states):,} characters. The error rate
        {results.first.change_to(results.second)} at order 2, and then
        {results.second.change_to(results.best)}.""")
    sheet.record(bits_per_letter=bits)


def _discuss_failures(sheet: Worksheet, results: Comparison) -> None:
    train, test = results.corpus.train, results.corpus.test
    mistyped, known = test.outputs != test.states, set(_words(train.states, train.states))
    rows: list[list[Any]] = []
    for label, decoded in zip(["order 1", "order 2", "best"], _models(results), strict=True):
        words = (_words(letters, test.states) for letters in (test.states, decoded.states))
        wrong_words = [guess for word, guess in zip(*words, strict=True) if guess != word]
        counts = [mistyped & ~decoded.wrong, mistyped & decoded.wrong, ~mistyped & decoded.wrong]
        unknown = sum(word not in known for word in wrong_words)
        rows.append([label, *(int(count.sum()) for count in counts), len(wrong_words), unknown])
    columns = ["model", "fixed", "not fixed", "spoilt", "wrong words", "of them unknown"]

    sheet.heading("Where it fails, and what would help")
    sheet.table(
        f"""The hardest text's {mistyped.sum():,} typos. A spoilt letter was right as typed, and an
        unknown word is not in the training text.""",
        columns,
        rows,
    )
    wrong = results.first.wrong
    confusions = Counter(zip(test.states[wrong], results.first.states[wrong], strict=True))
    commonest = (f"{b} for {a} ({n} times)" for (a, b), n in confusions.most_common(4))
    sheet.text(f"""A typo survives when it makes a likely run of letters, and a right letter is
        spoilt when it makes an unlikely one. Order 1 most often leaves
        {listed(commonest, "nothing wrong")}. The models know letters but not words: of the
        {rows[-1][4]:,} words that the best one gets wrong, a dictionary of the training text would
        flag {rows[-1][5]:,}. The rest are real words, and only a model of word order could catch
        those.""")
    sheet.record(corrections=[dict(zip(columns, row, strict=True)) for row in rows])


def _compare_with_assignment(
    sheet: Worksheet, results: Comparison, rate: float, own_data: bool
) -> None:
    """Type the same text again as the assignment's printed excerpt was, and correct that."""
    train = results.corpus.train
    # The key to the left; at the start of a row, its first neighbour.
    left = {key: NEIGHBOURS[key][:1] for key in _PLACES}
    left |= {key: [before] for row in _ROWS for before, key in pairwise(row)}
    parts = [
        Steps(part.states, mistype(part.states, _REPORTED_RATE, left, seed), part.lengths)
        for seed, part in enumerate([train, results.corpus.test])
    ]
    again = Comparison.run(declare, Corpus(*parts), results.best)
    slips = train.states != train.outputs
    kinds = len(set(zip(train.states[slips], train.outputs[slips], strict=True)))
    sheet.heading("Against the assignment's figures")
    sheet.text(f"""The assignment reports {listed(map(percent, _REPORTED_ERRORS))} at orders 1 and 2
        when {_REPORTED_RATE:.0%} of letters are mistyped. We get {results.first.rate:.1%} and
        {results.second.rate:.1%} at {rate:.0%}. The noise is not the same. In the excerpt that the
        assignment prints, each letter has only one wrong form, nearly always the key to its left.
        Here it has {kinds / max(len(set(train.states[slips])), 1):.1f} on average, so a typed
        letter says less about the one meant. With this text typed again at {_REPORTED_RATE:.0%} in
        the excerpt's way, we get {again.first.rate:.1%} and {again.second.rate:.1%}.
        {"The text itself differs too." if own_data else ""}""")
    sheet.record(one_wrong_form={"order_1": again.first.rate, "order_2": again.second.rate})


def _models(results: Comparison) -> list[Decoded]:
    return [results.first, results.second, results.best]


def _words(letters: Names, spaced_like: Names) -> list[str]:
    return "".join(np.where(spaced_like == SPACE, " ", letters)).split()


def _draw(lines: dict[str, str]) -> "plots.Figure":
    """The versions of a passage under each other, wrapped like a musical score."""
    meant, pitch = lines["meant"], len(lines) + 0.7
    height = pitch * -(-len(meant) // _LETTERS_ACROSS) - 0.7
    figure, axes = plots.new_figure(4.5, 0.22 * height + 0.1)
    names = {}
    for offset, (name, line) in enumerate(lines.items()):
        for at, (letter, right) in enumerate(zip(line, meant, strict=False)):
            x, y = at % _LETTERS_ACROSS, at // _LETTERS_ACROSS * pitch + offset
            names[y] = name
            if letter != right:
                axes.bar(x, 0.86, 1, y - 0.43, color=plots.COLOURS[5])
            ink = plots.INK if letter == right else "white"
            axes.text(x, y + 0.2, letter, ha="center", family="monospace", color=ink, size=10)
    axes.set_yticks(list(names), list(names.values()), size=9)
    axes.set(xlim=(-0.6, _LETTERS_ACROSS - 0.4), ylim=(height - 0.5, -0.5), xticks=[])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure


app = problem_app(solve)


@app.command("simulate")
def write_typos(
    text: Annotated[Path | None, Argument(help="By default, Python's built-in help.")] = None,
    rate: Annotated[float, Option(min=0, max=1, help="The share of letters mistyped.")] = 0.1,
    test_length: Annotated[int, Option(min=1, help="Characters kept for testing.")] = 20_000,
    seed: Annotated[int, Option(min=0)] = 0,
    encoding: EncodingOption = None,
    output: OutputOption = None,
) -> None:
    """Mistype a text, and write both versions as a .data file."""
    source = python_manual() if text is None else read_text(text, encoding=encoding)
    simulate(source, rate, test_length, seed).write(output, text)


if __name__ == "__main__":
    run(app)
