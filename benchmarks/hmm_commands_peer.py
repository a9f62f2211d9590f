"""What a user would write with hmmlearn for each `hmm` command: COMMAND MODEL INPUT OUTPUT."""

import pickle
import sys
from pathlib import Path

import numpy as np
from hmmlearn.hmm import CategoricalHMM, GaussianHMM


def load(model):
    return pickle.loads(Path(model).read_bytes())


def read_table(path):
    import pandas as pd

    frame = pd.read_parquet(path) if path.endswith("parquet") else pd.read_csv(path)
    ordered = frame.sort_values(["unit", "t"])
    lengths = ordered.groupby("unit").size().to_numpy()
    return frame, ordered.index, ordered[["x", "y", "z"]].to_numpy(), lengths


def write_table(frame, path):
    if path.endswith("parquet"):
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False)


def fit(model, table, output):
    _, _, values, lengths = read_table(table)
    hmm = GaussianHMM(4, "full", n_iter=50, implementation="scaling", random_state=0)
    hmm.fit(values, lengths)
    Path(output).write_bytes(pickle.dumps(hmm))


def predict(model, table, output):
    frame, rows, values, lengths = read_table(table)
    states = np.empty(len(frame), int)
    states[rows] = load(model).predict(values, lengths)
    write_table(frame.assign(state=states), output)


def smooth(model, table, output):
    """hmmlearn does not filter. Smoothing is its nearest query."""
    frame, rows, values, lengths = read_table(table)
    beliefs = np.empty((len(frame), 4))
    beliefs[rows] = load(model).predict_proba(values, lengths)
    columns = {f"P({state})": beliefs[:, state] for state in range(4)}
    write_table(frame.assign(state=beliefs.argmax(axis=1), **columns), output)


def predict_lines(model, text, output):
    lines = [np.array(line.split(), int) for line in Path(text).read_text().splitlines()]
    lengths = list(map(len, lines))
    states = load(model).predict(np.concatenate(lines)[:, None], lengths)
    paths = np.split(states, np.cumsum(lengths)[:-1])
    Path(output).write_text("".join(" ".join(map(str, path.tolist())) + "\n" for path in paths))


def evaluate(model, data, output):
    states, symbols, parts = {}, {}, [[[]]]
    for line in Path(data).read_text().splitlines():
        state, *seen = line.split()
        if state == "..":
            parts.append([[]])
        elif state == ".":
            parts[-1].append([])
        else:
            code = states.setdefault(state, len(states))
            parts[-1][-1] += [(code, symbols.setdefault(word, len(symbols))) for word in seen]
    train, test = ([np.array(sequence) for sequence in part if sequence] for part in parts)
    start, moves = np.ones(len(states)), np.ones((len(states), len(states)))
    emissions = np.ones((len(states), len(symbols)))
    for sequence in train:
        start[sequence[0, 0]] += 1
        np.add.at(moves, (sequence[:-1, 0], sequence[1:, 0]), 1)
        np.add.at(emissions, tuple(sequence.T), 1)
    hmm = CategoricalHMM(len(states))
    hmm.startprob_, hmm.transmat_, hmm.emissionprob_ = (
        table / table.sum(axis=-1, keepdims=True) for table in (start, moves, emissions)
    )
    steps = np.concatenate(test)
    score, path = hmm.decode(steps[:, 1:], list(map(len, test)))
    Path(output).write_text(f"errors: {(path != steps[:, 0]).sum()}\n{score:.4f}\n")


def sample(model, length, output):
    symbols, _ = load(model).sample(int(length))
    Path(output).write_text(" ".join(map(str, symbols.ravel().tolist())) + "\n")


def show(model, _input, _output):
    hmm = load(model)
    print(hmm.startprob_, hmm.transmat_, hmm.emissionprob_.argsort()[:, -5:], sep="\n")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
