"""Bad input gets an error that names the cause and the place."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgm_suite import HMM
from pgm_suite.emissions import Gaussian, GaussianMixture, Poisson
from pgm_suite.errors import InputError, ModelError, NotFittedError, PgmSuiteError, TooLargeError

START, MOVES = [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]]
TABLE = [[0.8, 0.2, 0], [0.2, 0.8, 0]]
SYMBOLS = HMM.from_params(START, MOVES, TABLE)
NUMBERS = HMM.from_params(START, MOVES, Gaussian([0, 5], [1, 1]))
PAIRS = HMM.from_params(START, MOVES, {"a": Poisson([1, 2]), "b": Gaussian([0, 5], [1, 1])})
SERIES = [0.1, 0.4, 5.2, 4.9, 0.3]


@pytest.mark.parametrize("container", [list, np.array])
@pytest.mark.parametrize("symbol", [3, -1, 2**32, 0.5])
def test_an_unknown_symbol(container, symbol):
    with pytest.raises(InputError, match=f"unknown symbol {symbol} at position 1;"):
        SYMBOLS.score(container([0, symbol]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SYMBOLS.predict([[0], [0, 7]]), "position 1 of sequence 1"),
        (lambda: SYMBOLS.score(np.zeros(5, int), lengths=(2, 2)), "add up to 4, and X has 5"),
        (lambda: HMM(2).fit(np.zeros((5, 1)), (2, 2)), "5 steps and y 2 labels.*write lengths="),
        (lambda: HMM(2).fit(np.zeros((5, 1)), [2, 3]), "write lengths="),
        (lambda: SYMBOLS.score([0, 1], lengths=[3, -1]), "none negative"),
        (lambda: SYMBOLS.predict("011"), "a string is one symbol"),
        (lambda: SYMBOLS.predict([[0], "01"]), "item 1 of the batch"),
        (lambda: SYMBOLS.predict(np.zeros((2, 3), int)), r"list\(X\)"),
        (lambda: SYMBOLS.predict(None), "expected a sequence"),
        (lambda: SYMBOLS.predict([0], pinned={3: 0}), "position 3"),
        (lambda: SYMBOLS.predict([0], pinned=["up"]), "unknown state 'up'"),
        (lambda: SYMBOLS.decode([0], k=0), "k must be"),
        (lambda: PAIRS.predict([[1, 2], [3, 4]]), r"np.array\(X\)"),
        (lambda: PAIRS.predict(pd.DataFrame({"a": [1], "c": [1]})), "no column 'b'"),
        (lambda: PAIRS.predict([[[1, 2], [3]]]), "row 1 of sequence 0: it has 1 values"),
        (
            lambda: HMM().fit([[0], [0, 1]], [["a"], ["a"]]),
            "sequence 1 has 2 steps in X and 1 in y",
        ),
        (lambda: HMM().fit([], []), "empty"),
        (lambda: HMM().fit(SERIES), "how many states"),
        (lambda: HMM(6).fit(SERIES), r"more states \(6\) than rows \(5\)"),
        (lambda: HMM(1).fit([0, 1], ["a", "b"]), "2 different states"),
        (lambda: HMM(states=["a"]).fit([0, 1], ["a", "b"]), "unknown state 'b' at position 1"),
        (lambda: HMM(2).fit({"a": SERIES, "b": np.full(5, np.nan)}), "column 'b' has no values"),
        (
            lambda: HMM(2).fit(pd.DataFrame({"day": pd.date_range("2020", periods=5)})),
            "holds times",
        ),
        (lambda: HMM(2, emission="normal").fit(SERIES), "not 'normal'"),
        (lambda: HMM(2, emission="multinomial").fit([0, 1]), "emission='categorical'"),
        (lambda: HMM(2, covariance="round").fit(SERIES), "not 'round'"),
        (lambda: HMM(2, smoothing=-1).fit(SERIES), "smoothing must be"),
        (lambda: HMM(2.5).fit(SERIES), "n_states must be"),
        (lambda: HMM(2, order=0).fit(SERIES), "order must be"),
        (lambda: HMM(2, fixed=["means"]).fit(SERIES), "give its value"),
        (lambda: HMM(init=NUMBERS, fixed=["rates"]).fit(SERIES), "cannot fix 'rates'"),
        (lambda: HMM(3, init=NUMBERS).fit(SERIES), "init has 2 states"),
        (lambda: HMM(init=NUMBERS, emission="poisson").fit([1, 2]), "that of init is gaussian"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("kind", "cell", "cause"),
    [
        ("gaussian", np.inf, "inf is infinite"),
        ("gaussian", 1e200, "past the limit"),
        ("gaussian", "oops", "'oops' is not a number"),
        ("auto", "oops", "'oops' is not a number"),
        ("poisson", -2, "-2 is negative"),
        ("multinomial", 1.5, "1.5 is not whole"),
    ],
)
def test_a_bad_cell_is_named_by_column_and_row(kind, cell, cause):
    frame = pd.DataFrame({"a": [1.0, 2.0, 3.0], "b": [1.0, 2.0, cell]}, index=[7, 8, 9])
    with pytest.raises(InputError, match=f"column 'b', row 9 .*{cause}") as caught:
        HMM(2, emission=kind).fit(frame)
    assert (caught.value.column, caught.value.step) == ("b", 2)
    with pytest.raises(InputError, match=f"column 1, row 2: .*{cause}"):
        HMM(2, emission=kind).fit(frame.to_numpy())


def test_one_word_that_turned_a_column_to_text():
    column = pd.Series([f"{number}.5" for number in range(30)] + ["broken"])
    with pytest.raises(InputError, match=r"row 30 .*'broken' is not a number"):
        HMM(2).fit(column)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: HMM.from_params([0.9, 0.3], MOVES, TABLE), "start sums to 1.2"),
        (lambda: HMM.from_params(START, [[1, 0], [0.5, 0.4]], TABLE), "row 1 of transition sums"),
        (lambda: HMM.from_params(START, MOVES, [[1.5, -0.5], [1, 0]]), r"table\[0, 1\] is -0.5"),
        (lambda: HMM.from_params(START, MOVES, [[1], [1], [1]]), "2 states and the emission 3"),
        (lambda: HMM.from_params(START, [[1, 0]], TABLE), "K x K"),
        (lambda: HMM.from_params(START, [[1, 0], [1]], TABLE), "rectangular"),
        (lambda: HMM.from_params([1], MOVES, TABLE), "start must have shape"),
        (lambda: HMM.from_params(START, MOVES, TABLE, states=["a"]), "1 states are named"),
        (lambda: HMM.from_params(START, MOVES, TABLE, symbols=["a"]), "1 symbols are named"),
        (lambda: Gaussian([0, 1], [1, 0]), r"covariances\[1\] is 0"),
        (lambda: Gaussian([0, np.nan], [1, 1]), r"means\[1\] is nan"),
        (lambda: Gaussian([[0, 0]], [[[1, 2], [2, 1]]]), "positive definite"),
        (lambda: Gaussian([[0, 0]], [[[1, 0.5], [0, 1]]]), "symmetric"),
        (lambda: Gaussian([[0, 0]], [[1, 1, 1]]), r"shape \(1, 2\)"),
        (lambda: GaussianMixture([[1]], [[0, 1]], [[1, 1]]), "begin as that of weights"),
        (lambda: Poisson([-1]), "negative"),
    ],
)
def test_bad_parameters(build, message):
    with pytest.raises(ModelError, match=message):
        build()


def test_rounded_tables_are_accepted():
    assert HMM.from_params([1], [[1]], [[0.333333] * 3]).score([0]) == pytest.approx(
        -np.log(3), 1e-12
    )


@pytest.mark.parametrize(
    "settings_", [{"order": 12, "smoothing": "laplace"}, {"order": 10**9}, {"n_states": 10**9}]
)
def test_a_model_too_large_for_memory_is_refused_at_once(settings_):
    with pytest.raises(TooLargeError, match="memory"):
        HMM(**settings_).fit(list(range(27)), list(range(27)))


def test_a_failed_fit_leaves_the_model_as_it_was():
    with pytest.raises(NotFittedError):
        HMM().predict([0])
    hmm = HMM(2, random_state=0).fit(SERIES)
    before = hmm.score(SERIES)
    with pytest.raises(InputError):
        hmm.fit([0.0, np.inf])
    assert hmm.score(SERIES) == before


cells = st.sampled_from(
    [0, 1, 2, -1, 0.5, 10**30, 10**400, None, np.nan, np.inf, "a", "", b"a", 1j]
)
nests = st.recursive(
    cells,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from("ab"), inner, max_size=2)
        | st.lists(cells, max_size=3).map(lambda items: np.array(items, object))
        | st.lists(st.integers(0, 2), max_size=4).map(np.array)
    ),
    max_leaves=8,
)


@pytest.mark.filterwarnings("ignore::pgm_suite.errors.ConvergenceWarning")
def test_any_nest_of_values_gives_a_result_or_one_of_our_errors():
    scored, fitted = [], []

    @settings(max_examples=400)
    @given(nests, nests)
    def check(X, labels):
        for y in (labels, None):
            for hmm in (SYMBOLS, NUMBERS, PAIRS):
                with contextlib.suppress(PgmSuiteError):
                    assert not np.isnan(hmm.score(X, y))
                    scored.append(hmm)
            with contextlib.suppress(PgmSuiteError):
                assert not np.isnan(HMM(2, n_init=1, max_iter=2).fit(X, y).transition_).any()
                fitted.append(X)

    check()
    assert min(*map(scored.count, (SYMBOLS, NUMBERS, PAIRS)), len(fitted)) >= 20


@pytest.mark.parametrize("wrong", [np.inf, -np.inf, 1e200, -1e200])
def test_a_huge_number_is_found_after_many_gaps(wrong):
    hmm = HMM.from_params([0.5, 0.5], np.full((2, 2), 0.5), Gaussian([[0.0], [1]], [[1.0], [1]]))
    X = np.full((150_000, 1), np.nan)
    X[-2] = wrong
    with pytest.raises(InputError, match=r"is infinite|past the limit"):
        hmm.score(X)
