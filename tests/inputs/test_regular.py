"""`Sequences.from_frame(step=...)`."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from pgm_suite import HMM, Sequences
from pgm_suite.errors import InputError, TooLargeError

LOG = pd.DataFrame(
    {"who": list("babab"), "day": [9, 4, 5, 1, 6], "seen": list("xyxxy")}, list("vwxyz")
)
HMM2 = HMM.from_params(
    [0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]], [[0.8, 0.2], [0.1, 0.9]], None, ["x", "y"]
)
FILLED = [["x", None, None, "y"], ["x", "y", None, None, "x"]]
X = Sequences.from_frame(LOG, "who", "day", step=1)


def test_gaps_become_missing_steps_and_results_keep_the_rows():
    np.testing.assert_allclose(HMM2.score_sequences(X), HMM2.score_sequences(FILLED))
    expected = np.vstack(HMM2.predict_proba(FILLED))[[8, 3, 4, 0, 5]]
    pd.testing.assert_frame_equal(HMM2.predict_proba(X), pd.DataFrame(expected, LOG.index))
    assert HMM2.predict(X).index.equals(LOG.index)
    assert HMM2.decode(X, 2)[1][0][0].index.tolist() == list("xzv")
    assert HMM2.sample_paths(X, 2)[0][0].index.tolist() == list("yw")
    assert X[1].index.tolist() == [5, 6, 7, 8, 9]
    assert X[1].seen.isna().tolist() == [False, False, True, True, False]


def test_labels_go_with_the_rows():
    states = pd.Series([1, 0, 0, 1, 1], LOG.index)
    table = Sequences.from_frame(LOG.assign(seen=states), "who", "day")
    filled = Sequences.from_frame(LOG.assign(seen=states), "who", "day", step=1)
    for labels in (states, states[::-1], states.tolist(), [[1, 0], [0, 1, 1]], table, filled):
        assert HMM2.predict(X, pinned=labels).tolist() == states.tolist()


@pytest.mark.parametrize(
    ("clock", "step"),
    [
        (pd.Index(np.arange(9) * 0.1), 0.1),
        (pd.date_range("2020-01-01", periods=9, freq="15min"), "15min"),
        (pd.date_range("2020-01-01", periods=9, freq="h"), timedelta(hours=1)),
        (pd.date_range("2020-03-25", periods=9, tz="Europe/Paris"), "D"),
        (pd.date_range("2020-01-01", periods=9, freq="MS", tz="Asia/Tokyo"), "MS"),
        (pd.date_range("2020-01-01", periods=9, freq="QE"), "QE"),
        (pd.date_range("2020-01-01", periods=9, freq="7D"), "W"),
        (pd.date_range("2020-01-01 16:00", periods=9, freq="B"), "B"),
        (pd.period_range("2020-01", periods=9, freq="M"), "MS"),
        (pd.timedelta_range(0, periods=9, freq="s"), np.timedelta64(1, "s")),
        (pd.date_range("2020-01-01", periods=9).astype(str), "1D"),
    ],
)
def test_any_clock(clock, step):
    frame = pd.DataFrame({"when": clock, "level": np.arange(9.0)}).iloc[[8, 0, 1, 4, 6]]
    expected = [0, 1, np.nan, np.nan, 4, np.nan, 6, np.nan, 8]
    filled = Sequences.from_frame(frame, time="when", step=step)[0]
    np.testing.assert_array_equal(filled.level, expected)
    assert filled.index.is_monotonic_increasing


def test_a_covariate_cannot_be_made_up():
    with_heat = Sequences.from_frame(LOG.assign(heat=1.0), "who", "day", step=1)
    with pytest.raises(InputError, match="column 'heat', the gap before row w"):
        HMM(2, transition_on="heat").fit(with_heat)


@pytest.mark.parametrize(
    ("time", "step", "message"),
    [
        ("day", 2, r"row w .* 1\.5 steps after"),
        ("day", "1h", "the times are numbers"),
        ("day", 0, "above 0"),
        ("day", 1e-12, "would need about"),
        (None, 1, "step= needs times"),
    ],
)
def test_a_clock_that_does_not_fit_is_refused(time, step, message):
    with pytest.raises((InputError, TooLargeError), match=message):
        Sequences.from_frame(LOG, "who", time, step=step)
