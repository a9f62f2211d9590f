import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pgm_suite import HMM, Sequences, load
from pgm_suite.emissions import Gaussian
from pgm_suite.hmm.model import PlainHMM

# Three training sequences and two to test on. The tables below were worked out from the counts.
TINY = "up h h\ndown t\n.\ndown t t h\n.\nup h\nup t\n..\nup h h t\n.\ndown t\nup t\n"
TINY_LISTING = """\
Start probabilities:
up : .600
down : .400
Transition probabilities:
up down
up : .600 .400
down : .250 .750
Output probabilities:
h t
up : .667 .333
down : .333 .667
sequence 0:
up up h
up up h
up down t
errors: 1 / 3 = 0.3333333333333333
sequence 1:
down down t
up down t
errors: 1 / 2 = 0.5
"""
STICKY = [[0.9, 0.1], [0.1, 0.9]]


@pytest.fixture
def hmm(command, tmp_path, monkeypatch):
    """Run an hmm command that must succeed, in a folder that holds two models."""
    monkeypatch.chdir(tmp_path)
    HMM.from_params([0.5, 0.5], STICKY, [[0.8, 0.2, 0], [0.2, 0.8, 0]], ["lo", "hi"]).save("cat")
    HMM.from_params([0.5, 0.5], STICKY, Gaussian([0, 5], [1, 1])).save("gau")

    def run(line, **files):
        for name, content in files.items():
            Path(name.replace("_", ".")).write_text(content)
        result = command("hmm", *line.split())
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout) if "--json" in line else result.stdout

    return run


@pytest.fixture
def readings():
    """A long table in shuffled order, whose true regime is the column `truth`."""
    rng = np.random.default_rng(0)
    truth = np.arange(240) // 20 % 2
    frame = pd.DataFrame(
        {
            "unit": np.repeat(["007", "NA", "c"], 80),
            "day": np.tile(pd.date_range("2024-01-01", periods=80).strftime("%Y-%m-%d"), 3),
            "load": rng.normal(6 * truth).round(3),
            "calls": rng.poisson(12 + 20 * truth),
            "truth": np.array(["idle", "busy"])[truth],
        }
    )
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def test_the_listing(hmm):
    assert hmm("evaluate x.data --smoothing laplace --listing", x_data=TINY) == TINY_LISTING


def test_the_assignments_sample_gives_the_assignments_listing(hmm, real_data):
    source = real_data.parent / "sources/bayes-net-hmm-assignment.txt"
    if not source.exists():
        pytest.skip("the assignment's text is not beside the real data")
    text = source.read_text(encoding="utf-8")
    (sample,) = re.findall(r"(?m)^(?:[ab](?: [01])+\n|\.\.?\n){6,}", text)
    (listing,) = re.findall(r"(?ms)^Start probabilities:.*^errors: [^\n]*\n", text)
    assert hmm("evaluate x.data --smoothing laplace --listing", x_data=sample) == listing


def test_laplace_counts_outputs_that_only_the_test_part_has(hmm):
    listing = hmm("evaluate x.data --smoothing laplace --listing --order 2", x_data="a x\n..\nb y")
    assert "Output probabilities:\nx y\na : .667 .333\nb : .500 .500\n" in listing
    assert "\nb a : .500 .500\n" in listing


def test_a_saved_model_makes_the_same_errors(hmm):
    trained = hmm("evaluate x.data --json", x_data=TINY)
    hmm("fit x.data -o m")
    assert hmm("evaluate x.data --model m --json --plot c.svg") == trained
    assert trained["steps"] == 5
    assert hmm("predict m x.data") == hmm("predict m x.txt", x_txt="h h t\nt t")


def test_filter_and_probabilities(hmm):
    filtered = pd.read_csv(io.StringIO(hmm("filter cat x.txt --plot f.png", x_txt="0 1 1 0")))
    assert filtered["P(lo)"].tolist() == pytest.approx([0.8, 0.4157, 0.1601, 0.5417], abs=1e-4)
    assert filtered["state"].tolist() == ["lo", "hi", "hi", "lo"]
    (smoothed,) = hmm("predict cat x.txt --probabilities --json")["sequences"]
    expected = [0.5417, 0.3517, 0.3517, 0.5417]
    assert [row[0] for row in smoothed["probabilities"]] == pytest.approx(expected, abs=1e-4)
    assert Path("f.png").read_bytes().startswith(b"\x89PNG")


def test_plain_files_keep_their_shape(hmm, monkeypatch):
    assert hmm("predict cat x.txt", x_txt="0 0.0 NA\n1 1\n") == "lo lo lo\nhi hi\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"0.1\n5.2\n")))
    assert hmm("predict gau -") == "0\n1\n"
    scores = hmm("evaluate x.txt --model gau --json", x_txt="0 nan 5")
    assert scores["log_likelihood"] == pytest.approx(-4.245789)


def test_baum_welch_on_a_line_of_symbols_and_then_a_sample(hmm):
    line = " ".join(map(str, np.repeat([0, 1, 2, 3, 2, 1, 0, 3] * 3, 4)))
    hmm("fit in.txt --states 3 --tol 0.0001 --max-iter 1000 -o m", in_txt=line)
    assert load("m").symbols_ == [0, 1, 2, 3]
    assert set(hmm("sample m").split()) <= set("0123")
    assert len(hmm("sample m").split()) == 10
    assert hmm("sample m -n 200 --seed 1") == hmm("sample m -n 200 --seed 1")
    assert hmm("sample m -n 200") != hmm("sample m -n 200")


@pytest.mark.parametrize("name", ["x.csv", "x.tsv", "x.parquet"])
def test_a_shuffled_table_comes_back_intact_with_its_regimes(hmm, readings, name):
    separator = "\t" if name == "x.tsv" else ","
    readings.to_csv(name, sep=separator, index=False)
    readings.to_parquet("x.parquet")
    summary = hmm(
        f"fit {name} --by UNIT --columns load,calls --states 1..3 -o m --plot p.svg --json"
    )
    assert [row["chosen"] for row in summary["selection"]] == [False, True, False]
    assert set(load("m").emission_) == {"load", "calls"}

    hmm(f"predict m {name} --by unit --time day -o out.parquet")
    written = pd.read_parquet("out.parquet")
    assert written.drop(columns="state").astype(str).equals(readings.astype(str))
    assert (written["state"] == (readings["truth"] == "busy")).all()
    sequences = Sequences.from_frame(readings, by="unit", time="day", values=["load", "calls"])
    filtered = pd.read_csv(io.StringIO(hmm(f"filter m {name} --by unit")), sep=separator)
    np.testing.assert_allclose(filtered["P(1)"], load("m").filter(sequences)[1])


def test_partly_labelled_rows_name_the_states(hmm, readings):
    readings.assign(some=readings["truth"].where(readings.index < 12)).to_csv("x.csv", index=False)
    hmm("fit x.csv --by unit --labels some --emission load=gaussian,calls=poisson -o m")
    assert hmm("evaluate x.csv --model m --by unit --labels truth --json")["errors"] == 0

    hmm("sample m -n 50 --sequences 2 --with-states --seed 0 -o s.csv")
    assert hmm("evaluate s.csv --model m --by sequence --labels state --json")["errors"] <= 1


def test_columns_are_matched_by_name_or_as_listed(hmm, readings):
    readings.to_csv("x.csv", index=False)
    hmm("fit x.csv --by unit --columns load,calls --emission gaussian --states 2 -o m")
    expected = hmm("evaluate x.csv --model m --by unit --json")
    assert hmm("evaluate x.csv --model m --by unit --columns calls,load --json") == expected
    readings.rename(columns={"load": "a", "calls": "b"}).iloc[:, ::-1].to_csv("x.csv")
    assert hmm("evaluate x.csv --model m --by unit --columns a,b --json") == expected


def test_a_model_remembers_how_its_table_was_grouped_and_ordered(hmm, readings):
    readings = readings.assign(shift=readings.pop("day").rank(method="dense"))
    readings.to_csv("x.csv", index=False)
    hmm("fit x.csv --by unit --time shift --columns load --states 2 -o m")
    told = hmm("evaluate x.csv --model m --by unit --time shift --json")
    assert hmm("evaluate x.csv --model m --json") == told
    assert len(hmm("evaluate x.csv --model m --by none --time none --json")["sequences"]) == 1

    one = readings[readings.pop("unit") == "c"]
    one.to_csv("one.csv", index=False)
    expected = next(row for row in told["sequences"] if row["sequence"] == "c")["log_likelihood"]
    assert hmm("evaluate one.csv --model m --json")["log_likelihood"] == pytest.approx(expected)


def test_fixed_parameters_stay(hmm):
    hmm("fit x.txt --init gau --fixed transition -o m", x_txt="0.5 -0.5 1 6 7 8")
    assert load("m").transition_.tolist() == STICKY
    assert load("m").emission_.means.ravel() == pytest.approx([1 / 3, 7], abs=1e-3)
    assert hmm("show m --plot t.pdf").strip() == str(load("m").summary()).strip()


def test_fasta_gives_segments(hmm):
    fasta = f">one\n{'ATTA' * 10}\n{'gccg' * 5}\n>empty\n>two\n{'GCNG' * 10}\n"
    hmm("fit x.fa --states 2 -o m", x_fa=fasta)
    assert load("m").symbols_ == list("ACGT")
    HMM.from_params(
        [0.5, 0.5], STICKY, [[0.5, 0, 0, 0.5], [0, 0.5, 0.5, 0]], ["AT", "GC"], list("ACGT")
    ).save("m")
    expected = "sequence,start,end,state\none,0,40,AT\none,40,60,GC\ntwo,0,40,GC\n"
    assert hmm("predict m x.fa", x_fa=fasta) == expected


def test_the_nile_and_the_earthquakes(hmm, real_data):
    nile, quakes = real_data / "series/nile.csv", real_data / "series/earthquakes.txt"
    assert "-629.80" in hmm(f"fit {nile} --states 2..5 --start free -o m")
    states = pd.read_csv(io.StringIO(hmm(f"predict m {nile}"))).set_index("year")["state"]
    assert states.index[states.diff().fillna(0) != 0].tolist() == [1899]
    assert "-341.8787" in hmm(f"fit {quakes} --start free --states 2")
    assert "-328.527" in hmm(f"fit {quakes} --start free --states 3")


@pytest.mark.parametrize(
    ("line", "content", "message"),
    [
        ("predict cat x.txt", "0 1\n\n0 3", "x.txt, line 3: word 2: unknown symbol 3"),
        ("predict cat x.txt", "0 1\n0 2 1", "x.txt, line 2: word 2: the sequence becomes imposs"),
        ("predict gau x.csv", "a,b\n1.5,2\n", "the model takes 1 value a step, not 2"),
        ("predict x.txt x.txt", "0 1", "not a pgm_suite model"),
        ("fit x.txt", "a b", "say how many to find"),
        ("fit x.txt --states 3", "1.5 2.5", "more states (3) than rows (2)"),
        ("fit x.txt --states 5..2", "a b", "a range rises"),
        ("fit x.txt --states 2 --plot p.jpg", "a b", ".png, .svg or .pdf"),
        ("fit x.txt --states 2 --smoothing magic", "a b", "magic"),
        ("fit x.txt --states 2 --order 60", "a b", "memory"),
        ("fit x.csv --states 2", "v\n1.5\n2\nbad\n", "line 4: in column 'v', row 3, 'bad' is not"),
        (
            "fit x.csv --states 2 --time t --emission poisson",
            "t,n\n2,-1\n1,3",
            "line 2: in column 'n'",
        ),
        ("fit x.csv --states 2 --columns w", "v\n1\n", "no column 'w'; it has 'v'"),
        ("fit x.txt --states 2 --emission normal", "1 2", "--emission takes categorical"),
        ("fit x.txt --states 2 --fixed start", "1 2", "--init"),
        ("fit x.txt --states 2 --components 3", "1.5 2", "--components would have no effect"),
        ("fit x.txt --states 2 --covariance full", "a b a", "--covariance would have no effect"),
        ("fit x.data --restarts 3", "a 0", "--restarts would have no effect"),
        ("fit x.data --max-iter 3", "a 0", "--max-iter would have no effect"),
        ("fit x.txt --init gau --restarts 3", "1 2", "--restarts would have no effect"),
        ("fit x.txt --init gau --emission poisson", "1 2", "--emission would have no effect"),
        ("fit x.csv --states 2 --columns a --emission b=poisson", "a,b\n1,2", "leaves out"),
        ("predict cat x.data --lines steps", "a 0", "--lines is for plain files and tables"),
        ("evaluate x.data --lines steps", TINY, "no options for tables or lines"),
        ("evaluate x.data --listing --json", TINY, "--listing is text"),
        ("evaluate x.data --model cat", "a 0", "none of its labels is a state"),
        ("fit x.data", "..\na 0", "no training sequences"),
        ("evaluate x.data", "a 0", "no test sequences"),
        ("evaluate x.data --model cat --order 2", "a 0", "are for training"),
        ("sample cat -n 100000000000000", "", "memory"),
    ],
)
def test_bad_input_is_named_and_overwrites_nothing(hmm, command, line, content, message):
    for name in ("x.txt", "x.csv", "x.data"):
        Path(name).write_text(content)
    Path("out").write_text("precious")
    result = command("hmm", *line.split(), "-o", "out")
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert Path("out").read_text() == "precious"


@pytest.mark.parametrize("line", ["fit x.txt --states 2", "predict gau x.txt", "evaluate x.txt"])
def test_an_output_never_replaces_the_input(hmm, command, line):
    Path("x.txt").write_text("1.5 2.5 3.5")
    assert "would replace this input" in command("hmm", *line.split(), "-o", "x.txt").stderr
    assert Path("x.txt").read_text() == "1.5 2.5 3.5"


@pytest.mark.parametrize(
    "line",
    [
        "fit absent.txt --states 2 -o x.json",
        "predict cat absent.fa -o x.gff",
        "filter cat absent.txt -o x.xlsx",
        "predict cat absent.txt --json -o x.csv.gz",
        "evaluate absent.data -o x.parquet",
        "sample absent -o x.fasta",
    ],
)
def test_a_misleading_name_is_refused_before_any_work(hmm, command, line):
    assert "end the name in" in command("hmm", *line.split()).stderr


def test_every_command_that_reads_takes_an_encoding(hmm, command):
    Path("x.data").write_bytes("słońce ż ź\n..\nsłońce ż\n".encode("cp1250"))
    assert "line 1: the byte 0xB3" in command("hmm", "fit", "x.data").stderr
    hmm("fit x.data --encoding cp1250 -o m")
    assert hmm("predict m x.data --encoding cp1250") == "słońce\n"
    assert "P(słońce)" in hmm("filter m x.data --encoding cp1250")
    assert hmm("evaluate x.data --encoding cp1250 --json")["errors"] == 0


def test_the_command_fits_what_the_library_fits(hmm, readings):
    readings["flag"] = np.where(readings.index == 5, np.nan, readings["calls"] % 2)
    readings.drop(columns="truth").assign(unit=readings["unit"].str.lower()).to_csv("x.csv")
    hmm("fit x.csv --by unit --states 2 -o m")
    batch = Sequences.from_frame(pd.read_csv("x.csv", index_col=0), by="unit", time="day")
    assert str(load("m").summary()) == str(HMM(2, random_state=0).fit(batch).summary())


@pytest.mark.parametrize("cell", ["{}", "id{}"])
def test_a_clock_or_an_id_is_refused_in_the_words_of_the_command(hmm, command, cell):
    Path("x.csv").write_text("x,z\n" + "".join(f"{n % 7},{cell.format(n)}\n" for n in range(60)))
    error = command("hmm", "fit", "x.csv", "--states", "2", "--columns", "x,z").stderr
    assert re.search("x.csv: column 'z' .* leave it out with --columns", error)


def test_an_unused_covariance_is_refused_before_the_fit(hmm, command, monkeypatch):
    monkeypatch.setattr(PlainHMM, "fit", lambda *_: pytest.fail("the fit began"))
    Path("x.txt").write_text("a b a")
    error = command("hmm", "fit", "x.txt", "--states", "2", "--covariance", "full").stderr
    assert "--covariance would have no effect" in error


def test_kinds_that_are_not_given_are_guessed(hmm, readings):
    readings.to_csv("x.csv", index=False)
    hmm("fit x.csv --by unit --columns load,calls --emission calls=poisson --states 2 -o m")
    kinds = {name: part.kind for name, part in load("m").emission_.items()}
    assert kinds == {"load": "gaussian", "calls": "poisson"}


def test_whole_numbers_match_however_pandas_wrote_them(hmm):
    hmm("fit x.csv --labels y --emission categorical -o m", x_csv="x,y\n0.0,0.0\n1.0,1.0\n")
    figures = hmm("evaluate x.csv --model m --labels y --json", x_csv="x,y\n0,0\n1,1\n")
    assert (figures["errors"], figures["steps"]) == (0, 2)


def test_each_row_of_a_wide_table_is_scored_without_its_gaps(hmm):
    table = "who,s1,s2,s3,s4\np,0,1,,\nq,0,1,NA,NA\n"
    p, q = hmm("evaluate x.csv --model cat --lines sequences --by who --json", x_csv=table)[
        "sequences"
    ]
    assert (p["sequence"], p["steps"]) == ("p", 2)
    assert [p["per_step"], q["per_step"]] == pytest.approx(
        [np.log(0.4 * 0.26 + 0.1 * 0.74) / 2] * 2
    )
    assert hmm("predict cat x.csv --lines sequences --by who").startswith(
        "sequence,step,observation,state\np,0,0,"
    )
