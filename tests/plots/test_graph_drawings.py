from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.patches import Ellipse, FancyArrowPatch, FancyBboxPatch, Polygon

from pgm_suite.errors import TooLargeError
from pgm_suite.plots.figures import to_svg
from pgm_suite.plots.graphs import draw_chain, draw_factor_graph, draw_graph, draw_influence_diagram
from pgm_suite.plots.placement import by_springs, layered
from pgm_suite.plots.posteriors import draw_posteriors


def shapes(figure, kind):
    return [patch for patch in figure.axes[0].patches if isinstance(patch, kind)]


def words(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def passes_through_a_node(figure):
    points = np.vstack([line.get_xydata() for line in figure.axes[0].lines])
    return any(
        (np.hypot(*((points - oval.center) / (oval.width, oval.height)).T) < 0.49).any()
        for oval in shapes(figure, Ellipse)
    )


@given(st.integers(0, 2**32))
def test_layers_point_down_and_nodes_never_overlap(seed):
    rng = np.random.default_rng(seed)
    sizes = {
        int(node): tuple(rng.uniform(0.3, 2, 2)) for node in rng.permutation(rng.integers(1, 12))
    }
    edges = [pair for pair in combinations(sorted(sizes), 2) if rng.random() < 0.25]
    centres = layered(sizes, edges).centres
    assert all(centres[tail][1] > centres[head][1] for tail, head in edges)
    for one, other in combinations(sizes, 2):
        apart = np.abs(np.subtract(centres[one], centres[other]))
        assert (apart > np.add(sizes[one], sizes[other]) / 2).any()


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.booleans())
def test_arrows_go_around_nodes(seed, across):
    rng = np.random.default_rng(seed)
    edges = [(0, 1), *(pair for pair in combinations(range(1, 9), 2) if rng.random() < 0.3)]
    figure = draw_graph(range(9), edges, across=across)
    assert len(shapes(figure, FancyArrowPatch)) == len(edges)
    assert not passes_through_a_node(figure)


def test_a_tree_is_drawn_without_crossings():
    edges = [(node // 2, node) for node in [5, 2, 7, 4, 3, 6]]
    centres = layered(dict.fromkeys([6, 1, 4, 3, 7, 2, 5], (1, 1)), edges).centres
    left_first = centres[2][0] < centres[3][0]
    assert all((centres[a][0] < centres[b][0]) == left_first for a in (4, 5) for b in (6, 7))


def test_separate_parts_keep_their_shapes_and_never_overlap():
    edges = [(0, 2), (2, 4), (4, 6), (6, 0), (1, 3)]
    centres = by_springs(dict.fromkeys(range(8), (1, 1)), edges, 0.5).centres
    apart = {pair: abs(np.subtract(*map(centres.get, pair))) for pair in combinations(range(8), 2)}
    assert all(distances.max() > 1.49 for distances in apart.values())
    assert np.hypot(*apart[0, 4]) == pytest.approx(2**0.5 * np.hypot(*apart[0, 2]), rel=0.01)


def test_labels_on_crossing_arrows_stay_apart():
    edges = [(a, b) for a in range(4) for b in range(4) if a != b]
    texts = draw_graph(range(4), edges, edge_labels=dict.fromkeys(edges, "0.125")).axes[0].texts
    for one, other in combinations(texts, 2):
        assert (abs(np.subtract(one.get_position(), other.get_position())) > (0.4, 0.15)).any()


def test_a_second_order_chain_arcs_over_its_states():
    figure = draw_chain(order=2)
    assert len(shapes(figure, FancyArrowPatch)) == 3 + 2 + 4 + 1
    assert not passes_through_a_node(figure)


def test_each_role_has_its_shape_and_information_arcs_are_dashed():
    figure = draw_influence_diagram({"C": [], "D": ["C"], "U": ["C", "D"]}, ["D"], ["U"])
    assert [len(shapes(figure, kind)) for kind in (Ellipse, FancyBboxPatch, Polygon)] == [1, 1, 1]
    assert [line.is_dashed() for line in figure.axes[0].lines] == [True, False, False]


def test_a_factor_graph_has_squares_and_no_arrows():
    figure = draw_factor_graph({"f": ["a", "b"], "g": ["b"]}, positions={"a": (0, 0), "b": (1, 0)})
    assert (len(shapes(figure, FancyBboxPatch)), len(shapes(figure, FancyArrowPatch))) == (2, 0)


@pytest.mark.filterwarnings("error", "ignore::pyparsing.PyparsingDeprecationWarning")
def test_names_stay_text_and_long_tables_are_cut():
    marginals = {
        r"$\bad{$<b>": {"$5": 0.9999, "_x": 0.0001},
        "many": dict.fromkeys(range(20), 0.05),
    }
    figure = draw_posteriors(marginals, [tuple(marginals)])
    assert {">99.9%", "0.010%", "13 others", "65.0%"} <= set(words(figure))
    assert "<b>" not in to_svg(figure)


def test_small_risks_keep_two_significant_digits():
    rare = {"a": {"yes": 3e-4, "no": 1 - 3e-4}, "b": {"yes": 6e-10, "no": 1 - 6e-10}}
    many = dict.fromkeys(range(7), 1 / 7) | {7: 1e-20, 8: 2e-20}
    found = words(draw_posteriors(rare | {"c": many}, []))
    assert {"0.030%", "6.0e-08%", "3.0e-18%"} <= set(found)


def test_a_graph_too_large_to_read_is_refused():
    with pytest.raises(TooLargeError, match="500 nodes"):
        draw_graph(range(501), [])
