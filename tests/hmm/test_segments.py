import numpy as np
import pandas as pd

from pgm_suite import HMM, Sequences

EVEN = [[0.5, 0.5], [0.5, 0.5]]
ECHO = HMM.from_params([0.5, 0.5], EVEN, np.eye(2), states=["A", "B"], symbols=["a", "b"])


def rows(X, **keywords):
    return list(ECHO.segments(X, **keywords).itertuples(index=False, name=None))


def test_stays_end_at_their_last_step_and_with_their_sequence():
    expected = [(0, 0, 1, "A", 2), (0, 2, 2, "B", 1), (2, 0, 1, "B", 2)]
    assert rows([list("aab"), [], list("bb")]) == expected
    assert rows(np.array(list("aabbb")), lengths=[3, 0, 2]) == expected
    assert list(ECHO.segments([])) == ["sequence", "start", "end", "state", "length"]


def test_an_index_of_periods_names_the_steps_in_order_of_time():
    index = pd.period_range("2020Q1", periods=3, freq="Q")
    expected = [(0, index[0], index[1], "A", 2), (0, index[2], index[2], "B", 1)]
    assert rows(pd.Series(list("aab"), index)) == expected
    assert rows(pd.Series(list("aab"), index)[::-1]) == expected


def test_a_long_table_gives_ids_and_times_and_a_filled_clock_counts_its_gaps():
    table = pd.DataFrame({"id": list("yxyy"), "day": [4, 7, 1, 5], "seen": list("abab")})
    found = rows(Sequences.from_frame(table, by="id", time="day"))
    assert sorted(found) == [("x", 7, 7, "B", 1), ("y", 1, 4, "A", 2), ("y", 5, 5, "B", 1)]
    assert ("y", 1, 4, "A", 4) in rows(Sequences.from_frame(table, by="id", time="day", step=1))
