"""Both sides of every row of the migration table for pgmpy give the same result."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pgm_suite import Network

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from pgmpy import causal_discovery, inference, models, parameter_estimator, structure_score

PAGE = (Path(__file__).parents[2] / "docs" / "migration.md").read_text("utf-8")
SECTION = PAGE.partition("## From pgmpy")[2].partition("\n## ")[0]
ROWS = re.findall(r"^\| .* \| `(.*)` \| `(.*)` \|$", SECTION, re.MULTILINE)


def test_the_table_was_found():
    assert len(ROWS) == SECTION.count("\n| ") - 1 > 0


@pytest.mark.parametrize(("theirs", "ours"), ROWS)
def test_both_sides_agree(theirs, ours):
    rng = np.random.default_rng(0)
    chain = np.cumsum(rng.random((400, 3)) < [0.4, 0.1, 0.2], axis=1) % 2
    frame = pd.DataFrame(np.array(["no", "yes"])[chain], columns=["a", "b", "c"])
    edges = [("a", "b"), ("b", "c")]
    names = {"frame": frame, "edges": edges, "weights": rng.uniform(1, 2, 400), "Network": Network}
    for module in (causal_discovery, inference, models, parameter_estimator, structure_score):
        names |= vars(module)
    names["model"] = models.DiscreteBayesianNetwork(edges).fit(frame)
    names["net"] = Network.learn(frame, edges, prior=0)

    old, new = eval(theirs, names), eval(ours, names)
    if hasattr(old, "cpds"):
        seen = frame.drop(columns=list(old.latents))
        expected = Network.from_pgmpy(old).score_samples(seen).tolist()
        assert new.score_samples(seen).tolist() == pytest.approx(
            expected, abs=1e-3 if old.latents else 1e-9
        )
    elif hasattr(old, "edges"):
        assert set(map(frozenset, new.edges)) == set(map(frozenset, old.edges()))
    else:
        assert new == pytest.approx(old)
