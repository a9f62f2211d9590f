"""The command `net learn`."""

import json

import numpy as np
import pandas as pd
import pytest

from pgm_suite import Network, load


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    age = rng.uniform(18, 90, 400).round(1)
    is_ill = rng.random(400) < age / 100
    frame = pd.DataFrame(
        {
            "age": np.where(rng.random(400) < 0.2, np.nan, age),
            "ill": is_ill * 1,
            "fever": np.where(is_ill ^ (rng.random(400) < 0.1), "high", "none"),
            "doors": rng.choice(["2", "3", "4", "5more"], 400),
        }
    )
    frame.loc[::9, "fever"] = None
    frame.to_csv("rows.csv", index=False)
    return frame


@pytest.mark.parametrize(
    ("name", "style"),
    [
        ("rows.csv", {}),
        ("rows.csv", {"sep": ";", "decimal": ",", "na_rep": "NA", "index": False}),
        ("rows.tsv", {"sep": "\t"}),
        ("rows.parquet", None),
    ],
)
def test_a_file_gives_what_its_frame_does(frame, command, name, style):
    if style is None:
        frame["fever"] = pd.Categorical(frame.fever, ["none", "mild", "high"])
        frame["ill"] = frame.ill.astype("category")
    frame.to_parquet(name) if style is None else frame.to_csv(name, **style)
    assert command("net", "learn", name, "-o", "net.pgm").returncode == 0
    net, expected = load("net.pgm"), Network.learn(frame)
    assert (net.states, net.edges) == (expected.states, expected.edges)
    assert net.learning == expected.learning
    answer = command("net", "query", "net.pgm", "ill", "-e", "age=80.5", "--json").stdout
    assert json.loads(answer)["marginals"]["ill"]["1"] == net.query("ill", {"age": 80.5})[1]
    assert command("net", "query", "net.pgm", "--cases", name, "--log-probability").returncode == 0


def test_options(frame, command, tmp_path):
    frame.assign(id=range(400), n=2).to_csv("rows.csv", index=False, na_rep="-99")
    common = ["net", "learn", "rows.csv", "--drop", "ID", "--weights", "n", "--missing", "-99"]
    options = ["--tier", "age", "--tier", "ill,fever", "--require", "doors -> fever"]
    options += ["--forbid", "fever->ill", "--bins", "age=40,65", "--score", "bdeu"]
    done = command(*common, *options, "--resamples", 2, "--plot", "net.svg", "--json")
    found = json.loads(done.stdout)
    assert found["states"]["age"] == ["-inf..40", "40..65", "65..inf"]
    assert found["states"]["fever"] == ["high", "none"]
    assert {"from": "ill", "to": "fever", "oriented": True, "strength": 1} in found["edges"]
    assert "100%" in (tmp_path / "net.svg").read_text()

    done = command(
        *common, "--edge", "h->ill", "--edge", "h->fever", "--hidden", "h=2", "--bins", 2
    )
    assert "400 rows, 5 variables and 2 arcs" in done.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--edge", "age"], "PARENT->CHILD"),
        (["--bins", "age=few"], "a count or numbers"),
        (["--drop", "agee"], "no column 'agee'"),
        (["--weights", "age"], "line"),
        (["-o", "rows.csv"], "replace this input"),
        (["-o", "net.xdsl", "--edge", "age->nobody"], "of 'doors'"),  # Before the arcs are read.
        (["--plot", "net.jpg"], ".png"),
    ],
)
def test_mistakes_are_named(frame, command, options, cause):
    done = command("net", "learn", "rows.csv", *options)
    assert done.returncode == 2
    assert cause in done.stderr


def test_text_among_measurements_is_refused_with_its_line(frame, command):
    frame.astype({"age": object}).replace({"age": {frame.age[1]: "old"}}).to_csv("rows.csv")
    assert (
        "line 3: in column 'age', row 2, 'old' is not" in command("net", "learn", "rows.csv").stderr
    )
